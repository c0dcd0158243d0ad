"""Whatever writes a fix or decides about a stuck rule.

The loop asks the `ladder` for a fix, and the ladder asks each configured `worker` in turn. Those in `ready`
have their scripts already. The `command` worker and the `chat` worker are `adaptive`: they get a `brief`, may
use read-only `tools`, and give `replies` until one holds a script.

The `architect` is a command or a webhook, and the `chat_architect` a model. Every model is reached through
the `chat_client`, reads one of the `prompts`, and is held to one of the `schemas`.
"""
