"""The tools that Anthropic defines and the client runs. Claude knows them by heart, and other models need a schema."""

import re

from providers.wire import Json, present

_DATED_TYPE = re.compile(r"(?P<kind>bash|text_editor|memory|computer)_(?P<date>\d{8})")
_FIRST_EDITOR_WITHOUT_UNDO = "20250429"
_FIRST_COMPUTER_WITH_SCROLLING = "20250124"
_SETTINGS = ("display_width_px", "display_height_px", "display_number", "enable_zoom", "max_characters")


def as_function(tool: Json) -> Json:
    """Any other tool is returned as it is."""
    dated = _DATED_TYPE.fullmatch(str(tool.get("type")))
    if not dated:
        return tool
    define = {"bash": _bash, "text_editor": _text_editor, "memory": _memory, "computer": _computer}[dated["kind"]]
    return {key: value for key, value in tool.items() if key not in ("type", *_SETTINGS)} | define(tool, dated["date"])


def _bash(tool: Json, date: str) -> Json:
    return _definition(
        "Run a command in a bash shell, whose state lasts between calls. Interactive commands do not work.",
        required=None,
        command=_value("string", "The command. Required unless `restart` is true."),
        restart=_value("boolean", "Restart the shell."),
    )


def _text_editor(tool: Json, date: str) -> Json:
    can_undo = date < _FIRST_EDITOR_WITHOUT_UNDO
    inserted = "new_str" if date <= _FIRST_EDITOR_WITHOUT_UNDO else "insert_text"
    return _definition(
        "View a file or a directory, create a file, or edit one.",
        required=["command", "path"],
        **_file_parameters(["undo_edit"] if can_undo else [], inserted),
    )


def _memory(tool: Json, date: str) -> Json:
    return _definition(
        "Keep notes in files under /memories, which outlast this conversation. View that directory before you begin"
        " a task, and record there what you will need later.",
        required=["command"],
        **_file_parameters(["delete", "rename"], "insert_text"),
        old_path=_value("string", "For `rename`, in place of `path`."),
        new_path=_value("string", "For `rename`."),
    )


def _file_parameters(more_commands: list[str], inserted: str) -> Json:
    return {
        "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert", *more_commands]},
        "path": _value("string", "The path of the file or directory."),
        "view_range": _integers("For `view`, optional: the first and last line, from 1. A last of -1 is the end."),
        "file_text": _value("string", "For `create`: the whole file."),
        "old_str": _value("string", "For `str_replace`: text that stands exactly once in the file."),
        "insert_line": _value("integer", f"For `insert`: the line after which `{inserted}` goes. 0 is the start."),
        inserted: _value("string", "For `insert`: the new text."),
        "new_str": _value("string", "The text that takes the place of `old_str`."),
    }


def _computer(tool: Json, date: str) -> Json:
    actions = "screenshot cursor_position mouse_move left_click right_click middle_click double_click left_click_drag"
    actions += " type key"
    if date >= _FIRST_COMPUTER_WITH_SCROLLING:
        actions += " triple_click left_mouse_down left_mouse_up scroll hold_key wait"
    if tool.get("enable_zoom"):
        actions += " zoom"
    size = f"{tool.get('display_width_px')} by {tool.get('display_height_px')}"
    return _definition(
        f"Use the mouse and keyboard of a computer whose screen is {size} pixels. Take a screenshot to see it.",
        required=["action"],
        action={"type": "string", "enum": actions.split()},
        coordinate=_integers("[x, y], in pixels from the top left corner."),
        start_coordinate=_integers("For `left_click_drag`: where it begins."),
        text=_value("string", "The text to type, or keys as xdotool names them, such as `ctrl+s`."),
        scroll_direction={"type": "string", "enum": ["up", "down", "left", "right"]},
        scroll_amount=_value("integer", "Clicks of the wheel."),
        duration=_value("number", "For `hold_key` and `wait`, in seconds."),
        region=_integers("For `zoom`: [left, top, right, bottom]."),
    )


def _definition(description: str, *, required: list[str] | None, **properties: Json) -> Json:
    return {
        "description": description,
        "input_schema": present(type="object", properties=properties, required=required),
    }


def _value(kind: str, description: str) -> Json:
    return {"type": kind, "description": description}


def _integers(description: str) -> Json:
    return {"type": "array", "items": {"type": "integer"}, "description": description}
