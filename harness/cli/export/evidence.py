"""`harness export evidence`."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.export.checklist import content_of, stig_option
from harness.cli.export.gap import host_names
from harness.cli.options import as_stored, config_options, json_option, reading, target_option
from harness.cli.report.scope import latest_run_option
from harness.core.text import counted

_CHECKSUMS = "SHA256SUMS"


@click.command()
@click.option(
    "--out", required=True, type=click.Path(readable=False), metavar="DIR", help="A new or empty folder."
)
@latest_run_option
@target_option
@stig_option
@config_options
@json_option
def evidence(
    out: str,
    run_id: str | None,
    target: str | None,
    stig: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write one folder for an assessor: scans, report, checklist, changes, waivers and gap notes."""
    from harness.export.evidence import EvidencePack
    from harness.scap.stig import read_stigs

    if out in ("", files.STDOUT):
        raise click.UsageError("--out takes a folder")
    settings = configuration.load(config, db)
    stigs = []
    if stig is not None:
        stigs = read_stigs(stig)
    # One reading, so that all the files tell of the same moment.
    with reading(settings) as history:
        pack = EvidencePack(
            history,
            clock.now(),
            stigs=stigs,
            contents=partial(content_of, settings),
            host_names=host_names(history, settings),
        )
        written = files.write_folder(out, _with_checksums(pack.files(as_stored(target), run_id)))

    warnings = list(dict.fromkeys(pack.warnings))
    output.warn(warnings)
    if as_json:
        output.show_document(out=out, files=written, originals=pack.originals, warnings=warnings)
    else:
        output.show(
            f"Wrote {counted(len(written), 'file')} to {out}. To check them there: sha256sum -c {_CHECKSUMS}"
        )


def _with_checksums(named: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    lines = []
    for name, data in named:
        lines.append(f"{hashlib.sha256(data).hexdigest()}  {name}\n")
        yield name, data
    yield _CHECKSUMS, "".join(lines).encode()
