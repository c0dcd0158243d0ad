import pytest

from harness.core.paths import fit_to_keep


@pytest.mark.parametrize(
    "path",
    [
        "/root/.netrc.bak",
        "/etc/app/tls.key.2026-01-31",
        "/etc/ssh/ssh_host_rsa_key~",
        "/etc/ipsec.secrets",
        "/etc/ppp/chap-secrets",
        "/etc/postfix/sasl_passwd",
        "/etc/apt/auth.conf.d/site.conf",
        "/etc/chrony/chrony.keys.dpkg-old",
        "/etc/krb5.keytab.rpmmoved",
        "/etc/krb5.keytab-dpkg-old",
        "/etc/krb5.keytab.bak.old",
    ],
)
def test_nothing_is_kept_of_a_file_of_secrets_or_of_its_backup(path):
    assert fit_to_keep(path, b"hunter2") is None


@pytest.mark.parametrize("path", ["/etc/ssh/ssh_host_rsa_key.pub", "/etc/default/keyboard", "/etc/passwd-"])
def test_other_files_are_kept(path):
    assert fit_to_keep(path, b"text") == b"text"
