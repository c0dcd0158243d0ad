"""YAML, such as an Ansible playbook, without its comments, layout, task names, messages and checks."""

import json
from collections.abc import Callable

import yaml

_TASK_LISTS = ("tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always")
_LABELS = ("name", "tags")
_MODULES_THAT_ONLY_READ = {"debug", "assert", "stat", "slurp", "setup", "package_facts", "service_facts"}


def essence_of(code: str, only_reads: Callable[[str], bool]) -> str:
    """Raises ValueError."""
    try:
        # An alias could make a short text stand for a huge one.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(code, yaml.BaseLoader)):
            raise ValueError("it has an alias")
        # This loader makes nothing but text, lists and dicts, whatever the tags say.
        documents = list(yaml.load_all(code, yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    return json.dumps([_tasks(document, only_reads) for document in documents], sort_keys=True)


def _tasks(tasks: object, only_reads: Callable[[str], bool]) -> object:
    """A list of plays is read in the same way."""
    if not isinstance(tasks, list):
        return tasks
    essential = []
    for task in tasks:
        if isinstance(task, dict):
            task = _task(task, only_reads)
            command = task.get("command") or task.get("shell")
            if _MODULES_THAT_ONLY_READ & task.keys() or (isinstance(command, str) and only_reads(command)):
                continue
        essential.append(task)
    return essential


def _task(task: dict[str, object], only_reads: Callable[[str], bool]) -> dict[str, object]:
    essential = {}
    for key, value in task.items():
        if key in _TASK_LISTS:
            value = _tasks(value, only_reads)
        if key not in _LABELS:
            essential[key.removeprefix("ansible.builtin.")] = value
    return essential
