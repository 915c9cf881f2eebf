"""Find the secrets that need no name: by a vendor's prefix, or by their place in a header, URL or command."""

import re
import string
from collections.abc import Iterator

from .secret_labels import Span
from .secret_values import Suspicion, is_random, is_secret

# Prefixes are looked for in long words only, so that plain text is quick however many prefixes there are.
_WORD_CHARACTERS = (string.ascii_letters + string.digits + "_.-").encode()
_WORDS = bytes(ord("w" if byte in _WORD_CHARACTERS else " ") for byte in range(256))
_LONG_WORD = b"w" * 18
_LONGEST_WORD = 8192  # Only this many characters of a word are searched, since a longer one is encoded data.
_PREFIXED = re.compile(
    r"""\b(?:
      (?P<common>(?:sk|xai|glpat|glrt|gldt|glptt|pypi|pplx|tvly|nvapi|csk|xapp)-[\w-]{15,}+)
    | (?P<jwt>eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4}+)
    | (?:[sr]k_(?:live|test)|whsec)_\w{12,}
    | (?:gh[pousr]|github_pat|do[por]_v1|shp(?:at|ca|pa|ss))_\w{20,}
    | (?:lin_api|glsa|sntry[su]|lsv2_(?:pt|sk)|sb_secret)_\w{20,}
    | (?:hf|gsk|npm|r8|ntn|sbp)_[A-Za-z\d]{30,}
    | A[KS]IA[A-Z\d]{16}\b
    | (?:AIza|ya29\.|hv[sb]\.|ATATT3|dckr_pat_|PMAK-|AGE-SECRET-KEY-1)[\w-]{24,}
    | (?:GOCSPX|xox[a-z])-[\w-]{10,}
    | SG\.[\w-]{22}\.[\w-]{43}
    | dapi[\da-f]{32}
    | (?<=\d{6}:)AA[\w-]{33}\b
    )""",
    re.VERBOSE | re.ASCII,
)

_GAP = r"(?:[ \t]|\\++\r*\n)++"
_COMMAND = rf"(?:{_GAP}[^\s|&]{{1,200}}+){{0,24}}?{_GAP}"
_ARGUMENT = r"""\\*["']?([^\s"'`\\]{1,200})"""
_WORD = r" [^\s|&;]{1,200}+"
_HEADER = r"""\\*["']?\]?[ \t]?[:=,][ \t]{0,40}\\*["']?"""
# Each pattern is tried only where its word appears, and reads a bounded distance unless it finds a secret.
_PLACES = [
    (word, re.compile(pattern), suspicion)
    for word, pattern, suspicion in [
        (
            "://",
            r"""://[^\s/:@\["']{0,200}+:(?!\d+[/?,])([^\s"'@]{1,200}+(?:@[^\s"'@/?,]{0,50}+(?=@)){0,4}+)@""",
            None,
        ),
        ("://", r"://(\w{20,200}+):?@", Suspicion.RANDOM),
        ("hooks", r"hooks(?:\.slack\.com/(?:services|workflows|triggers)|/\d{17,20})/([\w/-]{1,200})", None),
        # Bedrock's keys are base64, so they are not a single word.
        ("absk", r"\b(ABSK[A-Za-z\d+/]{40,8192}+=*)", None),
        ("bedrock-api-key-", r"(bedrock-api-key-[A-Za-z\d+/]{40,8192}+=*)", None),
        ("bearer ", r"(?i)bearer +([\w.~+/=-]{8,8192}+)", Suspicion.MIXED),
        ("authorization", rf"(?i)authorization{_HEADER}basic +([A-Za-z\d+/]{{6,8192}}+=*)", Suspicion.ANY),
        (
            "authorization",
            rf"(?i)authorization{_HEADER}[a-z-]{{1,20}} +([\w.~+/=:-]{{6,8192}}+)",
            Suspicion.MIXED,
        ),
        ("cookie", rf"(?i)cookie(?:{_HEADER}| \\*[\"'])[\w.-]{{1,80}}=([^\r\n\"'\\]+)", None),
        ("identified ", r"(?i)identified (?:with \w{1,40} )?by \\*[\"']([^\"'\\\r\n]{1,200})", None),
        (
            "curl",
            rf"""curl{_COMMAND}(?:-u ?|--user[ =])\\*["']?[\w.@${{}}-]{{0,80}}:([^\s"'`\\]{{1,200}})""",
            None,
        ),
        ("mysql", rf"mysql(?:dump|admin)?{_COMMAND}-p(?!\d+:){_ARGUMENT}", Suspicion.ANY),
        ("sshpass", rf"sshpass -p ?{_ARGUMENT}", Suspicion.ANY),
        (" login ", rf" login{_COMMAND}-p {_ARGUMENT}", Suspicion.ANY),
        ("redis-cli", rf"redis-cli{_COMMAND}-a {_ARGUMENT}", Suspicion.ANY),
        (
            "htpasswd",
            rf"htpasswd -[a-zA-Z]{{0,5}}n[a-zA-Z]{{0,5}}(?: -C \d+)? \S{{1,80}} {_ARGUMENT}",
            Suspicion.ANY,
        ),
        (
            "htpasswd",
            rf"htpasswd(?: -\w{{1,5}}){{0,3}}? -[a-mA-Z]{{0,5}}b[a-mA-Z]{{0,5}}"
            rf"(?: -\w{{1,5}}){{0,3}}+{_WORD}{_WORD} {_ARGUMENT}",
            Suspicion.ANY,
        ),
        ("useradd", rf"useradd{_COMMAND}-p {_ARGUMENT}", Suspicion.ANY),
        ("usermod", rf"usermod{_COMMAND}-p {_ARGUMENT}", Suspicion.ANY),
        ("net user ", rf"(?<!\w)net user{_WORD} {_ARGUMENT}(?= /|\\*[\"'\r\n]|$)", Suspicion.ANY),
        (
            "openssl passwd",
            rf"openssl passwd(?: -salt{_WORD}| -\w{{1,9}}){{0,4}}+ {_ARGUMENT}",
            Suspicion.ANY,
        ),
        (
            " pass:",
            rf"(?:(?<=-pass)|(?<=-passin)|(?<=-passout)|(?<=-password)) pass:{_ARGUMENT}",
            Suspicion.ANY,
        ),
        ("wpa_passphrase", rf"wpa_passphrase{_WORD} {_ARGUMENT}", Suspicion.ANY),
        ("rabbitmqctl", rf"rabbitmqctl (?:add_user|change_password){_WORD} {_ARGUMENT}", Suspicion.ANY),
        (
            "convertto-securestring",
            rf"(?i)convertto-securestring (?:-string )?(?!-){_ARGUMENT}",
            Suspicion.ANY,
        ),
        ("smbclient", rf"smbclient{_COMMAND}-U ?\S{{1,80}}?%{_ARGUMENT}", Suspicion.ANY),
        ("ldap", rf"ldap(?:search|add|modify|delete|whoami){_COMMAND}-w {_ARGUMENT}", Suspicion.ANY),
        ("mongo", rf"mongo(?:sh|dump|restore)?{_COMMAND}-p (?!\d+:){_ARGUMENT}", Suspicion.MIXED),
        ("sqlcmd", rf"sqlcmd{_COMMAND}-P {_ARGUMENT}", Suspicion.ANY),
        ("zip ", rf"(?<![gb])zip{_COMMAND}-P {_ARGUMENT}", Suspicion.ANY),
    ]
]
_VARIABLE = re.compile(r"\$[{(A-Z_]|\{[{\w.]*\}|<[\w -]+>|%[s(]|\[secret\]|\*+$")

# These match a command that reads a password from its input, and the ways in which a command line gives it
# one.
_READS_PASSWORD = re.compile(r"(?:chpasswd|(?:smb)?passwd|sudo -k?S|--password-stdin)\b")
_PIPED = re.compile(
    r"""(?:echo|printf)(?:\ -\w+)?\ (?:\\*["']%s[^"' ]*["']\ )?
    \\*["']?((?<=["'])[^"']+?|[^|"']+?)\\*["']?\ *\|\ *
    (?:sudo\ |(?:docker|podman|helm)\ [^|;&\r\n]*)?(?:/[a-z/]*/)?$""",
    re.VERBOSE,
)
_HERE = re.compile(
    r"""[ \w-]{0,40}+<<(?:<\ ?\\*["']?([^\r\n"'\\]{1,200})
    |-?\ ?\\*["']?\w{1,20}\\*["']?((?:\r*\n[\w.-]{1,40}:[^\s"\\]{1,200}){1,50}))""",
    re.VERBOSE,
)
_INPUT_IS_CODE = re.compile(rf"[$`]|{_VARIABLE.pattern}")
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----")
_KEY_ENDS = r"-----END [A-Z ]{0,50}-----"
_SHORT_KEY = re.compile(rf"\s*+[A-Za-z\d+/=][A-Za-z\d+/=\s]{{0,8192}}+{_KEY_ENDS}")
# Between two lines of a key there may be line numbers, quotes, or a diff's marks.
_KEY_LINE = re.compile(r"(?:\s{1,80}+[\w-]{1,20}: [^\r\n]{1,80}){0,3}+(?s:.{0,80}?)([A-Za-z\d+/=]{20,}+)")
_LAST_KEY_LINE = re.compile(rf"(?s:.{{0,160}}?){_KEY_ENDS}|\r*\n[A-Za-z\d+/=]++(?=[\r\n]|$)")

_MANIFEST = re.compile(r"(?m)^( {0,40})(?:- )?kind: Secret\r*$")
_DATA = re.compile(r"(?m)^( {0,40})(?:data|stringData):\r*\n((?:\1 .*+\n?)++)")
_DATUM = re.compile(r"""(?m)^ ++[\w.-]++: ++["']?([^\s"'\\|>][^\r\n"'\\]*+)""")


def shaped(text: str, lowered: str) -> Iterator[Span]:
    yield from _prefixed(text, lowered)
    for word, pattern, suspicion in _PLACES:
        if word in lowered:
            yield from _placed(text, lowered, word, pattern, suspicion)
    for word in ("passwd", "sudo -", "--password-stdin"):
        yield from _given_as_input(text, lowered, word)
    if "private key" in lowered:
        yield from _private_keys(text)
    if "kind: secret" in lowered:
        yield from _kubernetes_secrets(text)


def _prefixed(text: str, lowered: str) -> Iterator[Span]:
    words, end = lowered.encode().translate(_WORDS) + b" ", 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.find(b" ", start)
        limit = min(end, start + _LONGEST_WORD)
        for found in _PREFIXED.finditer(text, start, limit):
            if found["jwt"] and found[0].count(".") < 2 and found.end() != start + _LONGEST_WORD:
                continue
            if not found["common"] or _is_no_name(found[0]):
                yield found.start(), end if found.end() == limit else found.end()


def _is_no_name(word: str) -> bool:
    """Say whether a word with a prefix such as "sk-" is a key, and not the name of a branch or a package.

    Such names are made of short words.
    """
    parts = re.split("[-_]", word[:200])
    return (
        is_random(word) or any(len(part) >= 16 for part in parts) or word.startswith(("sk-ant-", "sk-proj-"))
    )


def _placed(
    text: str, lowered: str, word: str, pattern: re.Pattern[str], suspicion: Suspicion | None
) -> Iterator[Span]:
    """Yield the secrets that `pattern` finds where `word` appears.

    If `suspicion` is None, any value in that place is a secret, unless it is a variable.
    """
    end = 0
    while (at := lowered.find(word, end)) >= 0:
        end = at + len(word)
        if found := pattern.match(text, at):
            value, end = found[1][:200], found.end()
            if is_secret(value, suspicion) if suspicion else not _VARIABLE.match(value):
                yield found.span(1)


def _given_as_input(text: str, lowered: str, word: str) -> Iterator[Span]:
    """Yield the passwords that a command is given on its standard input, one on each line.

    For `chpasswd`, a user's name and a colon come before each.
    """
    end = 0
    while (at := lowered.find(word, end)) >= 0:
        end = at + len(word)
        if not (command := _READS_PASSWORD.search(text, max(at - 3, 0), end + 3)):
            continue
        start = max(at - 200, 0)
        piped = _PIPED.search(text, start, command.start()) if "|" in text[start:at] else None
        if given := piped or _HERE.match(text, command.end()):
            line = r":([^\r\n\\]+)" if command[0] == "chpasswd" else r"([^\r\n\\]+)"
            values = re.compile(line).finditer(text, *given.span(given.lastindex or 0))
            yield from (
                value.span(1) for value in values if value[1].strip() and not _INPUT_IS_CODE.match(value[1])
            )


def _private_keys(text: str) -> Iterator[Span]:
    """Yield each private key in PEM form. A BEGIN line with no key after it is only a mention, and stays."""
    end = 0
    while header := _KEY_BEGINS.search(text, end):
        end = header.end()
        if short := _SHORT_KEY.match(text, end):
            end = short.end()
        else:
            while (line := _KEY_LINE.match(text, end)) and _is_base64(line[1]):
                end = line.end()
            if end > header.end() and (last := _LAST_KEY_LINE.match(text, end)):
                end = last.end()
        if end > header.end():
            yield header.start(), end


def _is_base64(line: str) -> bool:
    """Say whether a line looks like base64, which has more capitals than a path or a name."""
    return 6 * sum(map(str.isupper, line[:200])) >= len(line[:200])


def _kubernetes_secrets(text: str) -> Iterator[Span]:
    """Yield every value in the data of a Kubernetes Secret, whatever its name is."""
    start = 0
    for document in re.split(r"(?m)^(?=---|- )", text):
        end = start + len(document)
        for data in _DATA.finditer(text, start, end) if _MANIFEST.search(document) else ():
            values = _DATUM.finditer(text, *data.span(2))
            yield from (value.span(1) for value in values if not _VARIABLE.match(value[1]))
        start = end
