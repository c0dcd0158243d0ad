import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.secrets import mask

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7x1Zq8Jm3Kd0Lw"
SECRETS = [
    ("machine a.example login bob password hunter2", "machine a.example login bob password [masked]"),
    ('10.0.0.1 : PSK "hunter2 two"', "10.0.0.1 : PSK [masked]"),
    ("createUser ops SHA-256 hunter2a AES hunter2b", "createUser ops SHA-256 [masked]"),
    ("root:$6$salt$0123456789abcdef/.:19000:0:::::", "root:$6$[masked]:19000:0:::::"),
    ("u:!$y$j9T$salt$0123456789:1::::::", "u:!$y$[masked]:1::::::"),
    ("$2b$12$0123456789012345678901", "$2b$[masked]"),
    ("old:ab0123456789.:19000:0:9:7:::", "old:[masked]:19000:0:9:7:::"),
    (
        "password_pbkdf2 root grub.pbkdf2.sha512.10000.AB12CD34.EF56",
        "password_pbkdf2 root grub.pbkdf2.sha512.[masked]",
    ),
    ("olcRootPW: {SSHA}0123456789abcdef==", "olcRootPW: {SSHA}[masked]"),
    (
        f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----[masked]-----END PRIVATE KEY-----",
    ),
    ("-----BEGIN EC PRIVATE KEY-----\nMHcCAQ", "-----BEGIN EC PRIVATE KEY-----[masked]"),
    (f"found {BODY}", "found [masked]"),
    ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIabc me", "ssh-ed25519 [masked] me"),
    ("1 SHA256 HEX:0123456789ABCDEF", "1 SHA256 [masked]"),
    ("ldap_default_authtok = hunter22", "ldap_default_authtok = [masked]"),
    ('DB_PASSWORD="two words" other', "DB_PASSWORD=[masked] other"),
    ("echo 'root:hunter 2|2' | chpasswd", "echo 'root:[masked]' | chpasswd"),
    ("echo ok; echo bob:hunter22|sudo /sbin/chpasswd", "echo ok; echo bob:[masked]|sudo /sbin/chpasswd"),
    ("printf '%s:%s' bob hunter22 | chpasswd", "printf '[masked] | chpasswd"),
    ("echo 'bob:$6$salt$0123456789' | chpasswd -e", "echo 'bob:$6$[masked]' | chpasswd -e"),
    ('chpasswd <<< "$user:hunter 22"; id', 'chpasswd <<< "$user:[masked]"; id'),
    ("chpasswd <<'END'\na:hunter22\nb:hunter23\nEND\nid", "chpasswd <<'END'\n[masked]\nEND\nid"),
    ('echo -n "hunter22" | passwd --stdin root', 'echo -n "[masked]" | passwd --stdin root'),
    ("passwd root --stdin <<<hunter22", "passwd root --stdin <<<[masked]"),
    (r'usermod -p "\$6\$salt\$0123456789" bob', r'usermod -p "\$6\$[masked]" bob'),
    ("export MYSQL_PWD=hunter22; id", "export MYSQL_PWD=[masked] id"),
    ("env PGPASSWORD=hunter22 psql", "env PGPASSWORD=[masked] psql"),
    ("x='a b c'; echo \"bob:${x}\" | chpasswd", 'x=[masked]; echo "bob:[masked]" | chpasswd'),
    ("register --user ops --password hunter22 --force", "register --user ops --password [masked] --force"),
    ("run(['join', '--token', 'hunter22'])", "run(['join', '--token', [masked]])"),
    ("mysql -u root -phunter22 db", "mysql -u root -p[masked] db"),
    ("sshpass -p 'hunter 22' ssh a", "sshpass -p [masked] ssh a"),
    ("curl -su ops:hunter22 http://a/", "curl -su ops:[masked] http://a/"),
    ("ldapadd -x -D cn=a -w hunter22", "ldapadd -x -D cn=a -w [masked]"),
    ("htpasswd -bc /etc/f bob hunter22", "htpasswd -bc /etc/f bob [masked]"),
    ("$(openssl passwd -6 hunter22)", "$(openssl passwd -6 [masked])"),
    ("-H 'Authorization: Bearer abc.def-123'", "-H 'Authorization: Bearer [masked]'"),
    ('-H "X-Api-Key: hunter22" a', '-H "X-Api-Key: [masked]" a'),
    ('{"db_password": "hunter 22", "a": 1}', '{"db_password": [masked], "a": 1}'),
    (r'"{\"token\":\"hunter22\"}"', r'"{\"token\":[masked]}"'),
    ("  ansible_become_pass: hunter22\n  a: b", "  ansible_become_pass: [masked]\n  a: b"),
    ("CREATE USER a IDENTIFIED BY 'hunter22';", "CREATE USER a IDENTIFIED BY [masked];"),
    ("echo -e 'hunter22\\nhunter22' | passwd bob", "echo -e '[masked]' | passwd bob"),
    ("echo hunter22 | sudo -S id", "echo [masked] | sudo -S id"),
    ("cat <<E | grub-mkpasswd-pbkdf2\nhunter22\nE", "cat <<E | grub-mkpasswd-pbkdf2\n[masked]\nE"),
    ("run(['chpasswd'], input=b'bob:hunter22')", "run(['chpasswd'], input=b'bob:[masked]')"),
    ("postgresql://ops:hun/t@r22@db/app", "postgresql://ops:[masked]@db/app"),
    ("PASS=Hunter22\nlogin bob Hunter22", "PASS=[masked]\nlogin bob [masked]"),
    ("useradd -m \\\n  -p hunter22 bob", "useradd -m \\\n  -p [masked] bob"),
    ("join --password \\\n  hunter22", "join --password \\\n  [masked]"),
    ("DB_PASSWORD_ADMIN='None-22'", "DB_PASSWORD_ADMIN=[masked]"),
    ("echo ${ADMIN_PASSWORD:-hunter22}", "echo ${ADMIN_PASSWORD:-[masked]}"),
    ("Authorization: ApiKey hunter22", "Authorization: ApiKey [masked]"),
    ("Authorization: hunter22", "Authorization: [masked]"),
    ("-H 'PRIVATE-TOKEN:hunter22'", "-H 'PRIVATE-TOKEN:[masked]'"),
    ('echo "a:hunter22\nb:hunter23" | sudo LANG=C chpasswd', 'echo "a:[masked]" | sudo LANG=C chpasswd'),
    ("ALTER USER bob PASSWORD 'hunter22'", "ALTER USER bob PASSWORD [masked]"),
    ("mysqladmin -u root password hunter22", "mysqladmin -u root password [masked]"),
    ("<password>hunter22</password>", "<password>[masked]</password>"),
    ("password: |\n  hunter22", "password: |\n  [masked]"),
    ("{{ 'hunter22' | password_hash }}", "{{ [masked] | password_hash }}"),
    ("keytool \\\n-password optional22", "keytool \\\n-password [masked]"),
    ("bindpw hunter22", "bindpw [masked]"),
    ("https://user:hunter22@proxy.example/", "https://user:[masked]@proxy.example/"),
]


@pytest.mark.parametrize(("text", "masked"), SECRETS)
def test_a_secret_is_masked_and_its_surroundings_stay(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "PasswordAuthentication no",
        "PermitEmptyPasswords=no",
        "PASS_MAX_DAYS=3650 var_password_pam_minlen='14' OLDPWD=/root bypass=always",
        "-w /usr/sbin/usermod -p x -k privileged",
        "update_password: on_create",
        "pass=1200 fail=3 PASSWORD_MIN_LEN=twelve",
        "Defaults !rootpw !targetpw",
        "passwd: files",
        "lab ALL=(ALL) NOPASSWD: ALL",
        "passwd:         files systemd",
        "Failed password for bob; passwd: password updated successfully",
        "echo checking | grep -c passwd",
        "mkdir -p /etc/a; ssh -p 2222 a; mysql -p db",
        "http://localhost:8080/users/@me",
        "echo 'a:b' | tee -a /etc/passwd",
        "echo bob | xargs passwd -l",
        "password requisite pam_pwhistory.so use_authtok remember=5",
        "-password requisite pam_pwhistory.so use_authtok remember=2",
        "-password\toptional\tpam_gnome_keyring.so",
        "-password    substack      system-auth",
        "grub2_password: fail",
        "root:x:0:0:root:/root:/bin/bash",
        "daemon:*:19000:0:99999:7:::",
        r"^\s*password\s*=\s*(\S+)$",
        r"^[^:]+:\$6\$.*",
        "awk '{print $1,$2}' costs $5",
        "sha256 " + "0123456789abcdef" * 4,
        "/usr/share/xml/scap/ssg/content/Some/Very/Long/Path/With/1/Digit/And/More/Parts",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@given(st.sampled_from(SECRETS[:3]), st.text("ab $:=\n'"), st.text("ab $:=\n'"))
def test_a_hash_is_masked_whatever_stands_round_it(case, before, after):
    assert "0123456789" not in mask(f"{before} {case[0]} {after}")
