"""`harness mark`"""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.core.text import counted


@click.command()
@click.option("--target", metavar="NAME", help="Which of the config's targets.")
@config_options
@json_option
def mark(target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Note how the target stands, so that `evaluate --scan` can tell what a fix of yours changed or broke."""
    from harness.evaluator import watch
    from harness.target.target import open_target

    settings = configuration.load(config, db)
    target_settings = settings.target_named(target)
    with open_target(target_settings, settings.health, settings.scan) as opened:
        has_content = (target_settings.scan or settings.scan).content is not None
        made = watch.mark(opened.host, target_settings, opened.scanner.scan() if has_content else None)
    files, copies = len(made.picture.files), len(made.picture.copies)
    if as_json:
        output.show_document(files=files, copies=copies, rules=len(made.results))
    else:
        noted = f"{counted(len(made.results), 'result')} and {counted(files, 'file')}"
        output.show(f"Noted {noted}, with a copy of {copies:,} of the files.")
