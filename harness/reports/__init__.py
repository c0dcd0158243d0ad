"""Reports on the history. Each module holds one topic's query and its rendering.

A new report is one module here, and one command in `cli/report.py`. Most start from the `TargetReport` that
`build` makes, and render it with the tables in `text`.
"""
