"""Keep password hashes and key material out of everything that is stored, shown or sent."""

import re

MASK = "[masked]"

_SETS_PASSWORD = r"\b(?:chg?passwd|passwd(?=[ \t]+--stdin|[ \t]+\S{1,64}[ \t]+--stdin))\b"
_USER = r"(?:[\w.$@{}-]{1,64}:)?+(?!\$\w{1,9}\$\[masked)"

# Each pattern keeps its first group, which says what kind of secret stood there. They are compiled on
# first use, and none can backtrack further than a bounded prefix.
_SECRETS = (
    # A PEM or PGP private key. Collected text is often cut off before the end marker.
    r"(-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----)(?s:.+?)(?=-----END |\Z)",
    # crypt(3). The scheme stays: it is what rules about hashing ask for.
    r"(\$(?:1|2[abxy]?|5|6|7|y|gy|md5|sha1|apr1|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,10})[$,])"
    r"[\w./+=,$-]{8,}",
    r"(\$3\$)\$[0-9a-fA-F]{32}",
    # DES and BSDi hashes have no prefix, so only their place in a passwd or shadow line gives them away.
    r"(?m)((?:^|(?<=[\s`'\"]))[\w.$-]{1,32}:!{0,2})(?:[\w./]{13}|_[\w./]{19})(?=:\d*:\d*:)",
    r"(grub\.pbkdf2\.sha\d{1,3}\.)\d+\.[0-9A-Fa-f.]{8,}",
    r"(?i)(\{(?:S?SHA\d{0,3}|S?MD5|PBKDF2[\w-]{0,10})\})[\w./+=$]{8,}",
    r"((?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d{3})(?:@openssh\.com)? +)AAAA[\w+/=]{16,}",
    # chrony and ntp keys.
    r"(?m)(^[ \t]{0,8}\d{1,10}[ \t]+(?:MD5|SHA\d{1,3}|AES\d{3}(?:CMAC)?)[ \t]+)[^\s\[]\S{7,}",
    # Settings that hold a secret in the clear. The word must end the key: `PasswordAuthentication` is none.
    r"(?i)((?:(?<![a-z])(?<!/)(?:password|passphrase|secret|psk|token|authtok)|private_?key|preshared_?key"
    r"|api_?key|secret_?(?:access_)?key)[\"']?[ \t]{0,8}=[ \t]{0,8}|\b(?:bindpw|rootpw)[ \t]{1,8})"
    r"(?!(?:yes|no|true|false)\b|\$\w{1,9}\$|grub\\?\.pbkdf2|\{\w+\})"
    r"(?:\"[^\"\n]{1,500}\"|'[^'\n]{1,500}'|[^\s`'\"(\[\\][^\s`]{3,})",
    # A password that a script feeds to chpasswd or `passwd --stdin`: by pipe, here-string or here-document.
    rf"(\b(?:echo|printf)(?: -\w{{1,3}})?+ ++[\"']?+{_USER})(?:(?![;&] *echo ).){{1,200}}?"
    rf"(?=[\"']?[\s\\]{{0,20}}\|\s{{0,20}}[\w /-]{{0,40}}{_SETS_PASSWORD})",
    rf"({_SETS_PASSWORD}[^\n<|;]{{0,80}}<<<[ \t]{{0,8}}+([\"'])?+{_USER})(?(2)(?:(?!\2).)+|\S+)",
    rf"({_SETS_PASSWORD}[^\n<|;]{{0,80}}<<-? ?[\"']?(\w{{1,64}}+).{{0,200}}\n)(?s:.+?)(?=\n\t*\2\b|\Z)",
    r"(://[^\s/:@]{1,64}:)[^\s/@]{1,200}(?=@)",
    # The body of a key whose first line was not collected: long base64, which no path or digest resembles.
    r"(?<![\w+/])()(?=[a-zA-Z0-9+/]{0,63}[A-Z])(?=[a-zA-Z0-9+/]{0,63}[a-z])(?=[a-zA-Z0-9+/]{0,63}\d)"
    r"(?!(?:[a-zA-Z0-9+]{0,16}/){5})[a-zA-Z0-9+/]{64,}={0,2}",
)


def mask(text: str) -> str:
    """Replace each secret with `[masked]`, and leave the rest as it is."""
    for secret in _SECRETS:
        text = re.sub(secret, rf"\1{MASK}", text)
    return text
