"""`harness scan`: scan a target, ask its programs, and store that. It changes nothing on the target."""

from harness.clock import now
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core.scans import WholeScan
from harness.loop import lock
from harness.loop.log import EventLog, Listener
from harness.loop.scan_state import ScanState
from harness.retry import Patience
from harness.scans import packing
from harness.scans.whole import store_scan, whole_scan
from harness.store.database import Database
from harness.target.target import open_target


def scan_target(config: Config, settings: TargetSettings, listener: Listener) -> WholeScan:
    name = settings.name or DEFAULT_TARGET
    with (
        lock.exclusive(name, settings, config.db),  # A run may have a fix on trial.
        open_target(settings, config.health, config.scan) as target,
        Database(config.db, config.history.timeout) as database,
    ):
        log = EventLog(database, name, listener)
        patience = Patience(config.run.retry_timeout, log.show_retry)
        scan_state = ScanState(target, log, patience, rescan_sweeps=False)
        results = scan_state.scan_profile()
        scan_state.require_kernel(results)
        scanned = scan_state.as_event(results)
        log.show(scanned)

        file = packing.pack(results.source)
        scan = whole_scan(
            results, name, file.digest, time=now(), effective=scanned.effective, container=settings.container
        )
        with database.write() as history:
            store_scan(history, scan, file)
        return scan
