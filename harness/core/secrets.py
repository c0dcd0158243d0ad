"""Find passwords, hashes and keys in text, and mask them.

A secret is known by its form, its key, or the program that it is given to. Scanners for repositories, such as
detect-secrets, look for a service's tokens and for quoted strings in source code. They miss what a fix does:
an unquoted assignment, an option, a pipe into a password tool.
"""

import re
from collections.abc import Collection, Mapping
from itertools import chain

from msgspec import Struct


class SecretKind(Struct, frozen=True):
    hints: tuple[str, ...]
    """Lower-case words, one of which a text must hold before the pattern is compiled and tried."""
    pattern: str
    """A regex whose first group is kept, and the rest masked. It cannot backtrack past a bounded prefix."""


def _kind(hints: str, pattern: str) -> SecretKind:
    return SecretKind(tuple(hints.split()) or ("",), pattern)


_QUOTED = r"""(?:\\"(?:(?!\\").){1,500}\\"|"(?:[^"\\\n]|\\.){1,500}"|'[^'\n]{1,500}')"""
# What names a secret without being one: a switch, a file, a hash that keeps its scheme, a pattern.
_NO_SECRET = (
    r"""(?!\\?["']?(?:(?i:yes|no|true|false|null|none|required|stdin|always|on_create)(?![\w@#!.-])"""
    r"""|\[masked\]|\{\w+\}|\{\{"""
    r"""|\\*\$\w{1,9}\\*\$|grub\\?\.pbkdf2|/(?:etc|usr|var|run|root|home|tmp|dev)/|\d{1,2}\\?["']))"""
)
_VALUE = rf"""{_NO_SECRET}(?:{_QUOTED}|[^\s`'"(\[\\][^\s`]{{3,}})"""
_ARGUMENT = rf"""{_NO_SECRET}(?:{_QUOTED}|[^\s`'"<>|;&(\[\\-](?:[^\s`;|&)]|\)(?=\w))*)"""
# Between two words of a command, in a shell or in another language's list.
_GAP = r"""(?:["']?,[ ]?|[ \t]{1,8}(?:\\\n[ \t]{0,40})?)"""
_SAME_COMMAND = r"(?:[^\n|;&]|(?<=\\)\n){0,200}?"

# The word must end the key: `PasswordAuthentication` and `PASS_MAX_DAYS` name no secret.
_SURE_KEY = (
    r"(?:pass_?word|pass_?phrase|secret|(?<![a-z])psk|token|authtok|credentials?"
    r"|(?:private|preshared|api|access|secret|activation|license|encryption|auth|luks|master|signing)"
    r"[_-]?key)"
    r"(?:_?\d|_(?:new|old|prod|value|base|hash|plain))?"
)
# These also end other words: NOPASSWD, bypass, use_first_pass, OLDPWD, targetpw. And `pass=12` is a count.
_SHORT_KEY = (
    r"(?<!no)passwd|(?<!by)(?<!com)(?<!first_)pass(?!=\d+\s)|(?<=\w)(?<!old)pwd|(?<!grant)(?<!target)pw"
)
_KEY = rf"(?:{_SURE_KEY}|{_SHORT_KEY})"
_ABOUT_SECRETS = "MIN|MAX|LEN|FILE|PATH|DIR|AUTH|HASHING|POLICY|TYPE|URL|NAME|REGEX|PATTERN|LINE|CONF"
# `-password requisite ...` is a line of PAM's, as a diff or PAM itself marks it, and no option.
_PAM_CONTROL = r"(?:requisite|sufficient|optional|include|substack|binding|definitive)(?!\S)"
# Our own `grub2_password: fail` names a rule, and no setting.
_RESULT = r"(?:pass|fail|fixed|error|unknown|not(?:applicable|checked|selected))\.?(?!\S)"
_NAME_SERVICES = "(?:files|compat|sss|systemd|ldap|nis|winbind)"
_KEY_HINTS = "pass secret psk token authtok credential key pw"

_PASSWORD_TOOL = (
    r"(?<![\w.-])(?<!/etc/)(?<!pam\.d/)(?<!xargs )(?<!getent )(?<!grep )"
    r"(?:(?:chg?|ht|smb|vnc|k|ldap|slap|mk|sasl|ch)?passwd2?|grub2?-(?:mkpasswd-pbkdf2|set-?password)"
    r"|newusers|cryptsetup|kinit|realm|adcli|sudo(?= -\w*S\b)"
    r"|\w+(?=[^\n|;]{0,80}--pass(?:word|phrase)-(?:stdin|fd)))"
    r"(?![\w.-])"
)
_TOOL_HINTS = "pass newusers cryptsetup kinit realm adcli sudo"
_USER = r"(?:[\w.$@{}-]{1,64}:)?+(?!\\*\$\w{1,9}\\*\$\[masked)"

BY_FORM = (
    # A PEM or PGP private key. Collected text is often cut off before the end marker.
    _kind("-----begin", r"(-----BEGIN [A-Z0-9 ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----)(?s:.+?)(?=-----END |\Z)"),
    # crypt(3), also as a shell script escapes it. The scheme stays: it is what rules about hashing ask for.
    _kind(
        "$",
        r"(\$(?:1|2[abxy]?|5|6|7|y|gy|md5|sha1|apr1|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,10})\\{0,4}[$,])"
        r"(?:[\w./+=,$-]|\\{1,4}[$/]){8,}",
    ),
    _kind("$3$", r"(\$3\$)\$[0-9a-fA-F]{32}"),
    # DES and BSDi hashes have no prefix, so only their place in a passwd or shadow line gives them away.
    _kind(":", r"(?m)((?:^|(?<=[\s`'\"]))[\w.$-]{1,32}:!{0,2})(?:[\w./]{13}|_[\w./]{19})(?=:\d*:\d*:)"),
    _kind("grub.", r"(grub\.pbkdf2\.sha\d{1,3}\.)\d+\.[0-9A-Fa-f.]{8,}"),
    _kind("{", r"(?i)(\{(?:S?SHA\d{0,3}|S?MD5|PBKDF2[\w-]{0,10})\})[\w./+=$]{8,}"),
    _kind("aaaa", r"((?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d{3})(?:@openssh\.com)? +)AAAA[\w+/=]{16,}"),
    # chrony and ntp keys.
    _kind(
        "md5 sha aes",
        r"(?m)(^[ \t]{0,8}\d{1,10}[ \t]+(?:MD5|SHA\d{1,3}|AES\d{3}(?:CMAC)?)[ \t]+)[^\s\[]\S{7,}",
    ),
    _kind(
        "ghp_ gho_ ghs_ github_pat_ glpat- xox akia hvs. sk- eyj",
        r"\b(gh[pos]_|github_pat_|glpat-|xox[abprs]-|AKIA|hvs\.|sk-(?!ecdsa|ssh)|eyJ(?=[\w-]{8,500}\.))"
        r"[\w.-]{16,}",
    ),
    _kind("://", r"(://[^\s/:@]{0,64}:)(?!\d{1,5}/|\[masked\])[^\s'\"]{1,200}(?=@)"),
)

BY_KEY = (
    # A variable or a setting.
    _kind(_KEY_HINTS, rf"""(?i)((?<!/){_KEY}\\?["']?\]?[ \t]{{0,8}}=>?[ \t]{{0,8}}(?![=~]))\$?{_VALUE}"""),
    _kind(_KEY_HINTS, rf"""(?i)(\$\{{\w{{0,40}}{_KEY}:?[=-])(?!\[masked\])[^}}\n]{{1,200}}"""),
    # In capitals it is a variable, whose name may go on to say whose password it is.
    _kind(
        "password_ secret_ token_",
        rf"((?:PASSWORD|SECRET|TOKEN)_(?!{_ABOUT_SECRETS})[A-Z0-9_]{{1,30}}=)(?!\d+\s){_VALUE}",
    ),
    _kind("</", rf"(?i)(<[\w-]{{0,30}}{_SURE_KEY}>)(?!\[masked\])[^<\n]{{1,200}}(?=</)"),
    _kind(": | >", rf"(?i)({_SURE_KEY}: [|>]-?\n ++)(?!\[masked\]).+"),
    _kind("password_hash", rf"()({_QUOTED})(?= ?\| ?password_hash)"),
    # JSON, and YAML or a header. In a sentence, `password:` may be followed by anything.
    _kind(_KEY_HINTS, rf"""(?i)((?<!/){_KEY}\\?["'][ \t]{{0,8}}:[ \t]{{0,8}}){_NO_SECRET}{_QUOTED}"""),
    _kind(
        _KEY_HINTS,
        rf"""(?im)((?:^[ \t-]{{0,40}}|["']|\\n[ ]{{0,40}})[\w.-]{{0,40}}"""
        rf"""(?:{_SURE_KEY}|_pass|passwd(?!:[ \t]+{_NAME_SERVICES})):[ \t]{{0,8}}+)"""
        rf"""(?!{_RESULT}){_NO_SECRET}(?:{_QUOTED}|[^\s`'"(\[\\][^\s`'"]{{3,}}(?=[ \t]*(?:$|["'#])))""",
    ),
    _kind(
        "authorization bearer",
        r"""(?i)(\b(?:authorization["']?: ?["']?(?:[a-z]{1,20} )?+|bearer ))[\w.~+/=$-]{6,}""",
    ),
    _kind("cookie:", r"""(?i)(\bcookie: )(?!\[masked\])[^\n"']{6,}"""),
    _kind(
        "pw pass community",
        rf"((?<![\w!])(?:bindpw|rootpw|requirepass|auth_pass|r[ow]community6?)[ \t]{{1,8}})"
        rf"(?!public\b|!){_ARGUMENT}",
    ),
    # Settings in which only its place on the line tells the secret: netrc, IPsec and SNMPv3.
    _kind(
        "login",
        rf"(\blogin\s{{1,40}}\S{{1,200}}\s{{1,40}}password[ \t]{{1,8}}){_ARGUMENT}(?=[ \t]*(?:\n|\Z))",
    ),
    _kind("psk eap xauth", rf"(:[ \t]{{1,8}}(?:PSK|EAP|XAUTH)[ \t]{{1,8}}){_ARGUMENT}"),
    _kind("createuser", r"(\bcreateUser(?: +\S{1,80}){1,3}? +(?:MD5|SHA[\d-]{0,4}) +)(?!\[masked\]).+"),
    _kind(
        "identified password",
        rf"(?i)(\b(?:identified (?:with \w+ )?by"
        rf"|(?:with|encrypted|login|(?:user|role) \S{{1,64}}) password) ){_NO_SECRET}{_QUOTED}",
    ),
)

BY_PROGRAM = (
    _kind(
        _KEY_HINTS,
        rf"(?i)((?<![\w-])--?(?!no-|ask-|use-)[\w-]{{0,30}}(?:{_SURE_KEY}|passwd|pass){_GAP})"
        rf"(?!{_PAM_CONTROL}){_ARGUMENT}",
    ),
    _kind(
        "sshpass usermod useradd group login",
        rf"(\b(?:sshpass|user(?:mod|add)|group(?:mod|add)|(?:docker|podman) login)\b{_SAME_COMMAND}"
        rf"(?<![\w-])-p{_GAP}?)(?![rwxa]{{1,4}}\b){_ARGUMENT}",
    ),
    _kind("mysql mariadb", rf"(\b(?:mysql\w*|mariadb[\w-]*)\b{_SAME_COMMAND} -p){_ARGUMENT}"),
    _kind(
        "ldap redis-cli ipmitool slappasswd",
        rf"(\b(?:ldap\w+\b{_SAME_COMMAND} -w|slappasswd\b{_SAME_COMMAND} -s"
        rf"|redis-cli\b{_SAME_COMMAND} -a|ipmitool\b{_SAME_COMMAND} -P){_GAP}){_ARGUMENT}",
    ),
    _kind(
        "curl smbclient",
        rf"""(\b(?:curl|smbclient)\b{_SAME_COMMAND} (?:-[a-z]*[uU]|--user|--proxy-user)"""
        r"""[ =]?["']?[^\s:%]{1,64}[:%])(?!\[masked\])[^\s"']+""",
    ),
    _kind(
        "mysqladmin ssh-keygen",
        rf"(\b(?:mysqladmin\b{_SAME_COMMAND} password|ssh-keygen\b{_SAME_COMMAND} -[NP]){_GAP}){_ARGUMENT}",
    ),
    _kind("pass:", r"""( -(?:pass(?:in|out)?|password) ["']?pass:)(?!\[masked\])[^\s"']+"""),
    _kind(
        "htpasswd",
        rf"(\bhtpasswd(?: -\w+){{0,3}} -\w*b\w*(?: -\w+){{0,3}} \S{{1,200}} \S{{1,64}} ){_ARGUMENT}",
    ),
    _kind(
        "passwd",
        rf"(\b(?:openssl passwd|mkpasswd)"
        rf"(?: (?:-salt|-m|-S) \S{{1,40}}| -[\w=-]{{1,30}}){{0,5}}+ ){_ARGUMENT}",
    ),
    # What a script feeds to a password tool: by pipe, here-string or here-document, or as Python's `input`.
    _kind(
        _TOOL_HINTS,
        rf"(\b(?:echo|printf|yes)(?: -\w{{1,3}})?+ ++[\"']?+{_USER})"
        r"(?:(?![;&] *echo ).|\n(?=[\w.-]{1,32}:)){1,200}?"
        rf"(?=[\"']?[\s\\);}}]{{0,20}}\|\s{{0,20}}+(?!\w?grep )[\w /=.-]{{0,60}}{_PASSWORD_TOOL})",
    ),
    _kind(
        _TOOL_HINTS,
        rf"({_PASSWORD_TOOL}[^\n<|;]{{0,80}}<<<[ \t]{{0,8}}+\$?([\"'])?+{_USER})(?(2)(?:(?!\2).)+|\S+)",
    ),
    _kind(
        _TOOL_HINTS,
        rf"({_PASSWORD_TOOL}[^\n<|;]{{0,80}}<<-? ?[\"']?(\w{{1,64}}+).{{0,200}}\n)(?s:.+?)(?=\n\t*\2\b|\Z)",
    ),
    _kind(
        _TOOL_HINTS,
        rf"(<<-? ?[\"']?(\w{{1,64}}+)[\"']? *\|[\w /-]{{0,40}}{_PASSWORD_TOOL}.{{0,200}}\n)"
        r"(?s:.+?)(?=\n\t*\2\b|\Z)",
    ),
    _kind(_TOOL_HINTS, rf"({_PASSWORD_TOOL}[^\n]{{0,80}}?\binput=[bf]?([\"']){_USER})(?:(?!\2).)+"),
)

# The body of a key whose first line was not collected: long base64, which no path or digest resembles.
KEY_BODY = _kind(
    "",
    r"(?<![\w+/])()(?=[a-zA-Z0-9+/]{0,63}[A-Z])(?=[a-zA-Z0-9+/]{0,63}[a-z])(?=[a-zA-Z0-9+/]{0,63}\d)"
    r"(?!(?:[a-zA-Z0-9+]{0,16}/){5})[a-zA-Z0-9+/]{64,}={0,2}",
)

KINDS = (*BY_FORM, *BY_KEY, *BY_PROGRAM, KEY_BODY)


MASK = "[masked]"

_HINTS = frozenset(chain.from_iterable(kind.hints for kind in KINDS))
_MOST_TRACKED = 50
_SHORTEST_KNOWN = 6
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w{0,63})")
_ASSIGNED = r"""(\b{name}=)(?!\[masked\])(?:"[^"\n]+"|'[^'\n]+'|[^\s;"']+)"""
_NOT_IN_QUOTES = re.compile(r"['\n]")
_START_OF_VALUE = 100
_QUOTES = "\"'\\"
_BETWEEN_WORDS = re.compile(r"""\\n|[\s"':;]""")


def mask(text: str, known: Collection[str] = ()) -> str:
    """Replace each secret with `[masked]`, and leave the rest. `known` are secrets from another text."""
    text, found = _mask_by_kind(text)
    for secret in sorted({*known, *found}, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def mask_value(name: str, value: str) -> str:
    """Mask a value that is kept apart from its name, as a variable's is. The name may mark it as secret."""
    quoted = _NOT_IN_QUOTES.sub("_", value[:_START_OF_VALUE])
    if mask(f"{name}='{quoted}'").endswith(f"={MASK}"):
        return MASK
    return mask(value)


def mask_values(values: Mapping[str, str]) -> dict[str, str]:
    return {name: mask_value(name, value) for name, value in values.items()}


def secrets_in(text: str) -> list[str]:
    """Return the secrets in a text that can be recognised elsewhere, as in the output of their script."""
    _, found = _mask_by_kind(text)
    return found


def _mask_by_kind(text: str) -> tuple[str, list[str]]:
    taken: list[str] = []

    def take(found: re.Match[str]) -> str:
        taken.append(found[0][len(found[1]) :])
        return found[1] + MASK

    lower = text.lower()
    # Many kinds share their hints, and every text of every attempt comes through here.
    hints = {hint for hint in _HINTS if hint in lower}
    for kind in KINDS:
        if not hints.isdisjoint(kind.hints):
            text = re.sub(kind.pattern, take, text)
    # What stood in a secret's place may have been a variable, under any name.
    for name in list(dict.fromkeys(_VARIABLE.findall(" ".join(taken))))[:_MOST_TRACKED]:
        text = re.sub(_ASSIGNED.format(name=name), take, text)
    return text, _distinctive(taken[:_MOST_TRACKED])


def _distinctive(taken: list[str]) -> list[str]:
    """Keep the secrets that are safe to search for. A plain word such as `password` is found everywhere."""
    words = []
    for secret in taken:
        for word in {secret.strip(_QUOTES), *_BETWEEN_WORDS.split(secret, _MOST_TRACKED)}:
            is_plain = word.isalpha() and word[1:].islower()
            is_syntax = word.startswith(("$", "%", "-", "/")) or MASK in word
            if len(word) >= _SHORTEST_KNOWN and not is_plain and not is_syntax:
                words.append(word)
    return words
