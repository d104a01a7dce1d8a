"""One module for each command, with `add_arguments` and `run`.

All are imported at every start, so each imports what it needs inside `run`.
"""
