import click

run_option = click.option("--run", metavar="ID", help="Only this run: `last`, an id, or the start of one.")
