"""`harness questions` and `harness export tailoring`: the two commands about `site.toml`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import (
    config_options,
    escape_name,
    json_option,
    out_option,
    read_history,
    target_option,
)
from harness.core.evidence import Notice
from harness.errors import HarnessError


@click.command()
@target_option
@config_options
@json_option
def questions(target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Print what is left to decide after a run, as commented lines for site.toml.

    One cause is one question, however many rules and targets it holds up. It reads only the history.
    """
    from harness.reports import build
    from harness.reports.questions import as_toml, merge, of_target
    from harness.reports.site import predates_site

    settings = configuration.load(config, db)
    asked = []
    with read_history(settings) as history:
        reports = build.require(history, settings, clock.now(), escape_name(target), run=None)
        for report in reports:
            scans = history.scans.summaries(report.target)
            if scans and predates_site(scans[-1], settings):
                message = f"site.toml has changed since {report.target} was scanned; run `harness run`"
                output.warn([Notice("site_changed", message)])
            asked += of_target(
                history, report, settings.site_of(settings.settings_for(report.target)).answers
            )
    found = merge(asked)
    if as_json:
        output.show_document(questions=found)
    else:
        output.show(as_toml(found, name_targets=len(reports) > 1 or len(settings.targets) > 1))


@click.command()
@click.option("--target", metavar="NAME", help="Whose settings, if the config has several targets.")
@out_option
@config_options
@json_option
def tailoring(target: str | None, out: str, config: str | None, db: str | None, as_json: bool) -> None:
    """Write the tailoring that scans use, with the values of site.toml, for another scanner.

    Give it to oscap with --tailoring-file, and the profile that is named on stderr with --profile.
    """
    from harness.target.scanner import data_stream

    settings = configuration.load(config, db)
    chosen = settings.target_named(target)
    scan = chosen.scan or settings.scan
    stream = data_stream(scan, settings.site_of(chosen))
    if stream.whole.tailoring is None:
        message = "there is nothing to tailor; set [values] in site.toml, or `tailoring` in [scan]"
        raise HarnessError("nothing_to_export", message)
    profile = stream.profile_for(scan.profile)
    if out != files.STDOUT or not as_json:
        files.write(out, stream.whole.tailoring, inputs=files.input_files(settings, config))
    if as_json:
        output.show_document(profile=profile, text=stream.whole.tailoring.decode())
    else:
        output.note(f"Scan with --profile {profile}")
