"""The sources of a chat answer, wherever its vendor puts them. Those of an unknown shape are skipped."""

from providers.neutral.types import Citation, count
from providers.wire import Json, as_list, dig


def of_reply(reply: Json) -> list[Citation]:
    """Perplexity and xAI list URLs beside the choices, in the order of the text's [1], [2] and so on."""
    results = _pages(reply.get("search_results"))
    titles = {result.url: result.title for result in results}
    urls = [url for url in as_list(reply.get("citations")) if isinstance(url, str)]
    return [Citation(url, titles.get(url, "")) for url in urls] or results


def of_message(message: Json) -> list[Citation]:
    """OpenAI and OpenRouter annotate the message. Groq reports what its own tools found."""
    citations = _pages([dig(annotation, "url_citation") for annotation in as_list(message.get("annotations"))])
    for tool in as_list(message.get("executed_tools")):
        citations += _pages(dig(tool, "search_results", "results"))
    return citations


def _pages(pages: object) -> list[Citation]:
    return [
        Citation(
            page["url"],
            title=str(page.get("title") or ""),
            quote=str(page.get("content") or ""),
            start=count(page.get("start_index")),
            end=count(page.get("end_index")),
        )
        for page in as_list(pages)
        if isinstance(dig(page, "url"), str)
    ]
