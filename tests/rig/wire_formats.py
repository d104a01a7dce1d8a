"""One answer, worded in every provider format, whole and as stream frames.

answer = Answer([Think("Let me look"), "One moment", Call("weather", {"city": "Oslo"})])
answer.whole("gemini"), answer.frames("bedrock")
"""

import base64
import hashlib
import json
import struct
from dataclasses import dataclass, field
from zlib import crc32

from tests.rig import wire

WIRE_FORMATS = ("chat", "responses", "messages", "gemini", "bedrock")
FINISHES = {
    "chat": {"stop": "stop", "tool_calls": "tool_calls", "length": "length", "content_filter": "content_filter"},
    "responses": {"stop": None, "tool_calls": None, "length": "max_output_tokens", "content_filter": "content_filter"},
    "messages": {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"},
    "gemini": {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"},
    "bedrock": {
        "stop": "end_turn",
        "tool_calls": "tool_use",
        "length": "max_tokens",
        "content_filter": "content_filtered",
    },
}
SENT, WRITTEN = 11, 7
"""Tokens in and out. `SENT` includes the cached ones."""


@dataclass(frozen=True)
class Think:
    """Reasoning, which the provider signs."""

    text: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str = ""


def signature(issuer, text=""):
    """Anthropic, Bedrock and OpenRouter sign the text too. The others' signatures stand alone."""
    return base64.b64encode(hashlib.sha256(f"{issuer}|{text}".encode()).digest()).decode()


def mark(issuer):
    """What the ids of a provider's Responses items have in common."""
    return hashlib.sha256(issuer.encode()).hexdigest()[:12]


def content_type(wire_format):
    return "application/vnd.amazon.eventstream" if wire_format == "bedrock" else "text/event-stream"


def aws_frame(payload, **headers):
    """One message of AWS's event stream. `event_type="x"` becomes the header `:event-type`."""
    head = b""
    for name, value in {"message_type": "event", "content_type": "application/json", **headers}.items():
        label = f":{name.replace('_', '-')}".encode()
        head += bytes([len(label)]) + label + struct.pack(">BH", 7, len(value.encode())) + value.encode()
    body = json.dumps(payload, ensure_ascii=False).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", crc32(prelude)) + head + body
    return message + struct.pack(">I", crc32(message))


def overloaded_frame(wire_format):
    """How each format reports an overload after its 200."""
    said = "Overloaded"
    if wire_format == "bedrock":
        return aws_frame({"message": said}, message_type="exception", exception_type="serviceUnavailableException")
    return {
        "chat": wire.data(wire.error("server_error", said)),
        "responses": wire.event("error", code="server_error", message=said, param=None, sequence_number=999),
        "messages": wire.event("error", error={"type": "overloaded_error", "message": said}),
        "gemini": wire.data({"error": {"code": 503, "message": said, "status": "UNAVAILABLE"}}),
    }[wire_format].encode()


class Answer:
    """`parts` are text, `Think` and `Call`. `issuer` names the provider whose signatures these are."""

    def __init__(self, parts, finish=None, cached=0, issuer="", usage_in_stream=True):
        self.parts = [
            Call(p.name, p.arguments, p.id or f"call_{mark(issuer)}{i}") if isinstance(p, Call) else p
            for i, p in enumerate(parts)
        ]
        self.calls = [part for part in self.parts if isinstance(part, Call)]
        self.thoughts = [part for part in self.parts if isinstance(part, Think)]
        self.finish = finish or ("tool_calls" if self.calls else "stop")
        self.cached, self.issuer, self.usage_in_stream = cached, issuer, usage_in_stream

    def whole(self, wire_format):
        return self._worded(wire_format)[0]

    def frames(self, wire_format):
        """The stream as a list of bytes, one event each."""
        return [frame.encode() if isinstance(frame, str) else frame for frame in self._worded(wire_format)[1]]

    def _worded(self, wire_format):
        return getattr(self, f"_{wire_format}")(FINISHES[wire_format].get(self.finish, self.finish))

    def _chat(self, finish):
        """Reasoning takes OpenRouter's form, since OpenAI shows none here."""
        usage = wire.USAGE | {"prompt_tokens_details": {"cached_tokens": self.cached}}
        whole = wire.completion("".join(p for p in self.parts if isinstance(p, str)) or None, finish, usage=usage)
        message, deltas = whole["choices"][0]["message"], []
        for part in self.parts:
            if isinstance(part, Think):
                details = message.setdefault("reasoning_details", [])
                signed = {"text": part.text, "signature": signature(self.issuer, part.text), "index": len(details)}
                details.append({"type": "reasoning.text", **signed})
                message["reasoning_content"] = message.get("reasoning_content", "") + part.text
                deltas += [{"reasoning_content": piece} for piece in wire.pieces(part.text)]
                deltas.append({"reasoning_details": details[-1:]})
            elif isinstance(part, Call):
                calls, arguments = message.setdefault("tool_calls", []), json.dumps(part.arguments)
                head, index = {"id": part.id, "type": "function"}, {"index": len(calls)}
                calls.append(head | {"function": {"name": part.name, "arguments": arguments}})
                deltas.append({"tool_calls": [index | head | {"function": {"name": part.name, "arguments": ""}}]})
                deltas += [{"tool_calls": [index | {"function": {"arguments": p}}]} for p in wire.pieces(arguments)]
            else:
                deltas += [{"content": piece} for piece in wire.pieces(part)]
        trailer = [wire.chunk(choices=[], usage=usage)] if self.usage_in_stream else []
        return whole, [wire.OPENING, *map(wire.chunk, deltas), wire.chunk(finish=finish), *trailer, wire.DONE]

    def _messages(self, finish):
        def block(part):
            if isinstance(part, Think):
                return {"type": "thinking", "thinking": part.text, "signature": signature(self.issuer, part.text)}
            if isinstance(part, Call):
                return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
            return {"type": "text", "text": part}

        usage = {"input_tokens": SENT - self.cached, "cache_read_input_tokens": self.cached, "output_tokens": WRITTEN}
        answer = [block(part) for part in self.parts], finish, usage
        return wire.claude_message(*answer), wire.claude_frames(*answer)

    def _gemini(self, finish):
        """The signature is on the first call, or else on the last part. Calls come whole, with no ids."""

        def worded(split):
            parts = []
            for part in self.parts:
                if isinstance(part, Call):
                    parts.append({"functionCall": {"name": part.name, "args": part.arguments}})
                elif isinstance(part, Think):
                    parts += [{"text": piece, "thought": True} for piece in split(part.text)]
                else:
                    parts += [{"text": piece} for piece in split(part)]
            if self.thoughts or self.calls:
                holder = next((part for part in parts if "functionCall" in part), parts[-1])
                holder["thoughtSignature"] = signature(self.issuer)
            return parts

        def reply(parts, last):
            candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
            usage, thought = {"promptTokenCount": SENT}, 3 if self.thoughts else 0
            if last:
                candidate["finishReason"] = finish
                usage |= {"candidatesTokenCount": WRITTEN - thought, "thoughtsTokenCount": thought}
                usage |= {"cachedContentTokenCount": self.cached, "totalTokenCount": SENT + WRITTEN}
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "served-model"}

        events = [*(reply([part], False) for part in worded(wire.pieces)), reply([{"text": ""}], True)]
        return reply(worded(lambda text: [text]), True), [wire.data(one)[:-2] + "\r\n\r\n" for one in events]

    def _bedrock(self, finish):
        content, events = [], [("messageStart", {"role": "assistant"})]
        for index, part in enumerate(self.parts):
            at = {"contentBlockIndex": index}
            if isinstance(part, Think):
                signed = {"signature": signature(self.issuer, part.text)}
                content.append({"reasoningContent": {"reasoningText": {"text": part.text} | signed}})
                deltas = [{"reasoningContent": d} for d in (*({"text": p} for p in wire.pieces(part.text)), signed)]
            elif isinstance(part, Call):
                head = {"toolUseId": part.id, "name": part.name}
                content.append({"toolUse": head | {"input": part.arguments}})
                events.append(("contentBlockStart", at | {"start": {"toolUse": head}}))
                pieces = wire.pieces(json.dumps(part.arguments)) if part.arguments else [""]
                deltas = [{"toolUse": {"input": piece}} for piece in pieces]
            else:
                content.append({"text": part})
                deltas = [{"text": piece} for piece in wire.pieces(part)]
            events += [*(("contentBlockDelta", at | {"delta": delta}) for delta in deltas), ("contentBlockStop", at)]
        usage = {"inputTokens": SENT - self.cached, "cacheReadInputTokens": self.cached, "outputTokens": WRITTEN}
        trailer = {"usage": usage | {"totalTokens": SENT + WRITTEN}, "metrics": {"latencyMs": 1}}
        events += [("messageStop", {"stopReason": finish}), ("metadata", trailer)]
        whole = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": finish, **trailer}
        return whole, [aws_frame(payload, event_type=kind) for kind, payload in events]

    def _responses(self, cut_by):
        opening = {"id": f"resp_{mark(self.issuer)}", "object": "response", "created_at": 1_700_000_000}
        opening |= {"model": "served-model", "status": "in_progress", "output": []}
        opening |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        output, events = [], [("created", {"response": opening}), ("in_progress", {"response": opening})]
        for index, part in enumerate(self.parts):
            item, blank, inner = self._item(part, f"{mark(self.issuer)}{index}{'r' if self.thoughts else ''}")
            output.append(item)
            at = {"output_index": index}
            events.append(("output_item.added", at | {"item": item | blank}))
            events += [(kind, at | {"item_id": item["id"]} | fields) for kind, fields in inner]
            events.append(("output_item.done", at | {"item": item}))
        usage = {"input_tokens": SENT, "output_tokens": WRITTEN, "total_tokens": SENT + WRITTEN}
        usage["input_tokens_details"] = {"cached_tokens": self.cached, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        whole = opening | {"status": "incomplete" if cut_by else "completed", "output": output, "usage": usage}
        whole["incomplete_details"] = cut_by and {"reason": cut_by}
        events.append((whole["status"], {"response": whole}))
        return whole, [wire.event(f"response.{kind}", sequence_number=n, **f) for n, (kind, f) in enumerate(events)]

    def _item(self, part, suffix):
        """A Responses item, the fields that it lacks when it is added, and the events in between."""
        if isinstance(part, Call):
            arguments = json.dumps(part.arguments)
            item = {"id": f"fc_{suffix}", "type": "function_call", "status": "completed", "call_id": part.id}
            events = [("function_call_arguments.delta", {"delta": piece}) for piece in wire.pieces(arguments)]
            events.append(("function_call_arguments.done", {"arguments": arguments, "name": part.name}))
            blank = {"arguments": "", "status": "in_progress"}
            return item | {"name": part.name, "arguments": arguments}, blank, events
        if isinstance(part, Think):
            piece, at, more = {"type": "summary_text", "text": part.text}, {"summary_index": 0}, {}
            item = {"id": f"rs_{suffix}", "type": "reasoning", "summary": [piece]}
            item["encrypted_content"] = signature(self.issuer)
            blank, outer, inner = {"summary": []}, "reasoning_summary_part", "reasoning_summary_text"
        else:
            piece = {"type": "output_text", "text": part, "annotations": []}
            at, more = {"content_index": 0}, {"logprobs": []}
            item = {"id": f"msg_{suffix}", "type": "message", "role": "assistant", "status": "completed"}
            item["content"] = [piece]
            blank, outer, inner = {"content": [], "status": "in_progress"}, "content_part", "output_text"
        events = [(f"{outer}.added", at | {"part": piece | {"text": ""}})]
        events += [(f"{inner}.delta", at | more | {"delta": delta}) for delta in wire.pieces(piece["text"])]
        events += [(f"{inner}.done", at | more | {"text": piece["text"]}), (f"{outer}.done", at | {"part": piece})]
        return item, blank, events
