"""What ssh itself makes of the lab's config. It only prints its settings, and connects to nothing."""

import subprocess
from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.lab import folder
from tests.installed import installed


@pytest.mark.parametrize("name", ["two words", 'a "quote"', "back\\slash", "100%h"])
def test_ssh_finds_the_keys_whatever_the_folder_is_called(tmp_path, name):
    keys = tmp_path / name
    folder.write_ssh_config(Path("ssh_config"), keys, 2222)
    ssh = installed("ssh", "apt-get install openssh-client")
    printed = subprocess.run([ssh, "-G", "-F", "ssh_config", "lab"], capture_output=True, text=True).stdout
    assert f"userknownhostsfile {keys / 'known_hosts'}" in printed.splitlines()


@pytest.mark.parametrize("name", ["two\nlines", "two\rlines", "${HOME}"])
def test_a_folder_that_ssh_cannot_name_is_refused(name):
    with pytest.raises(HarnessError, match="ssh cannot use"):
        folder.up(Path(name))
