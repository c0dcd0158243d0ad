"""Workers, which propose fixes, and the architect, which decides about a rule that is stuck.

| Module        | Holds                                                                   |
|---------------|-------------------------------------------------------------------------|
| `ladder`      | Asks the configured workers in order. It is the loop's only entry point |
| `ready`       | The workers that cost nothing to ask: reuse, vendor, derive and scripts |
| `adaptive`    | The workers that write a fix on request: a command and a chat model     |
| `brief`       | What an adaptive worker is told, cut to fit its budget                  |
| `tools`       | The read-only tools that it may call                                    |
| `replies`     | The format of its reply, and the parser                                 |
| `architect`   | Sends a payload to a command, a webhook or a model, and reads the reply |
| `prompts`     | Briefs and payloads as text for a model                                 |
| `chat_client` | The client for OpenAI-compatible servers, on top of `http`              |
"""
