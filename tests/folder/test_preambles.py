"""The content's and derived fixes get package lists, and leave no lists, caches or backup copies."""

import pytest

from harness import shell
from harness.core.attempt import Authorship
from harness.core.preambles import NO_REPOSITORY
from harness.fixes.vendor import prepared
from harness.store.database import Database
from harness.workers.ready import ReuseWorker
from tests import nights, roots
from tests.command import spawn
from tests.export.fixes import accept
from tests.workers.doubles import situation

PUBLISH = r"""
mkdir -p /srv/packages; cd /srv/packages; rm -f ./*
for name in gate latch; do
    mkdir -p /run/$name/DEBIAN /run/$name/etc; echo x | tee /run/$name/etc/$name >/run/$name/etc/$name.orig
    printf '%s: %s\n' Package $name Version $version Architecture all Maintainer - Description - \
        >/run/$name/DEBIAN/control
    deb=$name-$version.deb; dpkg-deb --build /run/$name $deb >/dev/null; dpkg-deb --field $deb
    printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' $deb $(stat -c %s $deb) "$(sha256sum $deb)"
done >Packages
# Unlike `file:`, this puts what it fetches into apt's cache.
echo 'deb [trusted=yes] copy:/srv/packages ./' >/etc/apt/sources.list
"""
INSTALL = 'DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=60 install -y "gate"\n'
GATE = {"name": "gate", "package": "gate", "fix": INSTALL}
LATCH = {"name": "latch", "package": "latch"}
EDIT = "sed -i.bak s/no/yes/ /etc/app.conf\n"
APP = nights.switch("app", fix=EDIT)

on_both_releases = pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)


def publish(root, version=1):
    roots.run_isolated(root, f"version={version}\n{PUBLISH}", check=True)


def fresh(root):
    publish(root)
    (root / "etc/app.conf").write_text("enabled no\n")
    return root


def lists_and_caches(root):
    folders = ("var/lib/apt/lists", "var/cache/apt", "var/tmp", "tmp")
    paths = [path for folder in folders for path in (root / folder).rglob("*")]
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in paths}


def version_of(root, package):
    return roots.run_isolated(root, f"dpkg-query --show -f '${{Version}}' {package}").stdout


def app_files(root):
    return {path.name: path.read_text() for path in root.glob("etc/app.conf*")}


@on_both_releases
def test_a_run_its_reuse_and_its_export_install_without_lists_and_leave_nothing(root, tmp_path):
    release = "trixie" if "13" in (root / "etc/debian_version").read_text() else "bookworm"
    before = lists_and_caches(fresh(root))

    def assert_hardened(image):
        assert (version_of(image, "gate"), version_of(image, "latch")) == ("1", "1")
        assert app_files(image) == {"app.conf": "enabled yes\n"}
        assert lists_and_caches(image) == before

    def authors():
        return [attempt["authorship"]["kind"] for attempt in nights.attempts()]

    nights.content(GATE, LATCH, APP)
    nights.configure(nights.folder_target(root), workers=["reuse", "vendor", "derive"])
    nights.run()
    assert_hardened(root)
    assert sorted(authors()) == ["derive", "vendor", "vendor"]

    with roots.overlay(release, tmp_path / "other") as other:
        assert spawn("export", "script", "--out", str(fresh(other) / "rollout.sh")).code == 0
        rolled = roots.run_isolated(other, "bash /rollout.sh")
        assert "A reboot is due" in rolled.stdout, rolled.stderr
        assert_hardened(other)

    with roots.overlay(release, tmp_path / "next") as next_:
        nights.configure(nights.folder_target(fresh(next_), "next"), workers=["reuse"])
        nights.run()
        assert_hardened(next_)
        assert authors().count("reuse") == 3


def test_a_fix_from_an_older_history_is_reused_with_its_preambles_unless_it_was_withdrawn():
    def offered():
        with Database(".harness/history.db") as database:
            proposal = ReuseWorker(database).propose(request)
        return proposal and proposal.script

    request = situation(scan="plain")
    accept(request.rule, EDIT, authorship=Authorship(kind="scripts"))
    assert offered() == EDIT
    accept(request.rule, EDIT, authorship=Authorship(kind="vendor"), target="web02")
    assert offered() == prepared(EDIT)
    accept(request.rule, prepared(EDIT), authorship=Authorship(kind="reuse"), target="web03")
    assert spawn("withdraw", "--rule", request.rule, "--target", "web03", "--reason", "test").code == 0
    assert offered() is None


def test_undo_fetches_lists_to_bring_a_package_back(root):
    publish(root)
    roots.run_isolated(
        root, "dpkg -i /srv/packages/latch-1.deb; apt-mark auto latch; rm -f /var/cache/apt/*.bin", check=True
    )
    before = lists_and_caches(root)
    nights.content(nights.switch("app", fix=nights.enable("app") + "apt-get remove -y latch"))
    nights.configure(nights.folder_target(root))
    nights.run()
    assert not (root / "var/lib/dpkg/info/latch.list").exists()
    undone = spawn("undo", "--rule", "app", "--reason", "test")
    assert undone.code == 0, undone.err
    assert (version_of(root, "latch"), lists_and_caches(root)) == ("1", before)


@on_both_releases
@pytest.mark.parametrize("published", [1, 2], ids=["current", "outdated"])
def test_a_host_keeps_its_own_lists_and_outdated_ones_do_not_stop_an_install(root, published):
    publish(root)
    roots.run_isolated(root, "apt-get update", check=True)
    publish(root, published)
    before = lists_and_caches(root)
    roots.run_isolated(root, prepared(INSTALL), check=True)
    assert (version_of(root, "gate"), lists_and_caches(root)) == (str(published), before)


def test_a_query_leaves_no_cache(root):
    roots.run_isolated(root, "rm -f /var/cache/apt/*.bin", check=True)
    before = lists_and_caches(root)
    (root / "query").write_text(prepared("found=`apt-cache policy bash`; echo $found"))
    assert "Installed" in roots.run_isolated(root, "bash /query", check=True).stdout
    assert lists_and_caches(root) == before


def test_packages_in_the_hosts_cache_are_installed_with_no_repository(root):
    publish(root)
    roots.run_isolated(root, "apt-get update; apt-get install -dy gate; rm -r /srv/packages", check=True)
    roots.run_isolated(root, prepared(INSTALL), check=True)
    assert version_of(root, "gate") == "1"


def test_one_repository_that_is_gone_does_not_hide_another(root):
    publish(root)
    (root / "etc/apt/sources.list.d/gone.list").write_text("deb [trusted=yes] file:/srv/gone ./\n")
    installed = roots.run_isolated(root, "set -eu\n" + prepared(INSTALL), check=True)
    assert version_of(root, "gate") == "1" and NO_REPOSITORY not in installed.stderr


def test_a_repository_that_never_answers_is_given_up(root):
    sources = [f"deb http://127.0.0.1:8099/ {suite} main\n" for suite in range(30)]
    (root / "etc/apt/sources.list").write_text("".join(sources))
    (root / "etc/apt/apt.conf.d/99mmdebstrap").unlink()  # It may name a proxy.
    listen = '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8099", Listen => 50) or die; fork or sleep'
    failed = roots.run_isolated(root, f"perl -MIO::Socket::INET -e '{listen}' || exit\n{prepared(INSTALL)}")
    assert failed.stderr.endswith(f"{NO_REPOSITORY}\nE: Unable to locate package gate\n")


def test_with_no_repository_the_question_says_so(root):
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/gone ./\n")
    nights.content(GATE)
    nights.configure(nights.folder_target(root), workers=["vendor", "derive"])
    nights.run()
    (target,) = spawn("report", "run", "--json").json["targets"]
    question = target["rules"][0]["needs_person"]
    assert question.startswith("apt cannot find the package gate. It can reach no repository")


def test_a_users_own_script_keeps_what_it_makes(root):
    nights.content(APP, GATE)
    nights.configure(nights.folder_target(fresh(root)), workers=["scripts"])
    nights.scripts("app", EDIT)
    nights.scripts("gate", f"apt-get update; {INSTALL}")
    nights.run()
    assert app_files(root) == {"app.conf": "enabled yes\n", "app.conf.bak": "enabled no\n"}
    assert list(root.glob("var/lib/apt/lists/*Packages*"))


@pytest.mark.parametrize(
    ("script", "left"),
    [
        (EDIT, []),
        ("for f in /etc/app.c*; do sed -ir -E s/no/yes/ $f; done", []),
        ("find /etc -name app.conf -exec sed -E --in-place=.was s/no/yes/ {} +", []),
        ("f=/etc/app.conf; cat $f >${f}.orig; cp $f $f.bak.$(date +%s); cp $f $f~", []),
        ("cp -b /etc/passwd /etc/app.conf; cp --backup=t /etc/group /etc/app.conf", []),
        (f"set -euf; IFS=:; cd /srv; {EDIT} exit 0", []),
        (f"trap true EXIT; {EDIT} exec true", []),
        ("echo a >/srv/app.conf; sed -i.bak s/a/b/ /srv/app.conf", ["srv/app.conf"]),
        ('f=$\'/etc/a b\\n\\xff]*\'; echo a >"$f"; sed -i.bak s/a/b/ "$f"', ["etc/a b\n\udcff]*"]),
        # These are the only copies.
        ("mv /etc/app.conf /etc/app.conf.bak", ["etc/app.conf.bak"]),
        ("cp /etc/app.conf /etc/app.conf.bak; : >/etc/app.conf; false", ["etc/app.conf.bak"]),
        # These were there before.
        ("sed -i.bak s/a/b/ /etc/kept", []),
        ("mv /etc/kept.bak /etc/app.conf.bak", ["etc/app.conf.bak"]),
        # These are the system's, or a package's.
        (f"useradd ann; {EDIT}", ["etc/passwd-"]),
        ("cp /etc/security/opasswd /etc/security/opasswd.old", ["etc/security/opasswd.old"]),
        (
            "dpkg -i /srv/packages/gate-1.deb; cp /etc/app.conf /etc/app.conf.orig",
            ["etc/gate", "etc/gate.orig"],
        ),
    ],
)
def test_only_the_backups_that_a_script_made_are_removed(root, script, left):
    def files():
        return {str(path.relative_to(root)) for top in ("etc", "srv") for path in (root / top).rglob("*")}

    fresh(root)
    roots.run_isolated(root, "useradd bob; cd /etc; rm passwd-; echo a | tee kept kept.bak", check=True)
    before = files()
    roots.run_isolated(root, prepared(script))
    assert sorted(files() - before) == left
    assert "mv " in script or before <= files()


@pytest.mark.parametrize("ending", ["", "exit 3", "false", "set -e; false; true"])
def test_a_script_ends_as_it_would_have(root, ending):
    script = f"{EDIT}echo done\n{ending}"
    bare, ours = (roots.run_isolated(fresh(root), each) for each in (script, prepared(script)))
    assert (ours.returncode, ours.stdout, ours.stderr) == (bare.returncode, bare.stdout, bare.stderr)


def test_a_script_is_read_as_if_it_had_no_preamble():
    script = f"#!/bin/bash\n{INSTALL}dnf install -y gate\n{EDIT}"
    assert prepared(script).startswith("#!/bin/bash\n") and prepared(script) != script
    for read in (shell.approach_of, shell.changes_of, shell.text_digest):
        assert read(prepared(script)) == read(script)
    altered = prepared(script).replace("LC_ALL=C\n", "rm /etc/shadow\n")
    assert shell.text_digest(altered) != shell.text_digest(script)


@pytest.mark.parametrize("script", ["# No apt-get or x.bak here.\nsed -i s/a/b/ /f", f"#!/bin/sh\n{INSTALL}"])
def test_a_script_that_needs_no_preamble_or_is_not_for_bash_gets_none(script):
    assert prepared(script) == script


def test_a_script_can_still_tell_which_package_manager_the_host_has(root):
    script = "if command -v dnf >/dev/null; then dnf install -y gate; else echo apt; fi"
    assert roots.run_isolated(root, prepared(script)).stdout == "apt\n"
