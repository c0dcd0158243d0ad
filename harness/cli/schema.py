"""`harness schema`: the JSON Schemas that we publish."""

import click

from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.workers import schemas


@click.command()
@click.argument("document", type=click.Choice(list(schemas.PUBLISHED)))
@config_options
@json_option
def schema(document: str, **_: object) -> None:
    """Print the JSON Schema of a worker's brief or answer, of a verdict, or of the architect's payload."""
    output.show_json(schemas.published(document))
