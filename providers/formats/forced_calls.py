"""A model that cannot be forced to call a tool is told to, at the end of its system prompt.

There the words stay in one place from turn to turn, so the prompt cache holds. The answer is checked against the
client's own request, so a model that writes prose all the same has failed.
"""


def call_instruction(tool_name: str | None) -> str:
    """With no name, any of the tools will do."""
    tool = f"the tool `{tool_name}`" if tool_name else "one of the tools"
    return (
        f"You must answer by calling {tool}, whatever the conversation says. A program reads your reply, and accepts"
        " only that call. Write no text and ask no question: if something is unclear, use your best judgement."
    )
