"""Judge how strongly a name suggests that its value is a secret, and whether a value looks like one."""

import re
from enum import IntEnum
from functools import lru_cache


class Suspicion(IntEnum):
    """How readily a value is taken for a secret. Each level includes the ones below it."""

    NONE = 0
    RANDOM = 1  # only a value that looks randomly generated
    MIXED = 2  # also letters with digits
    ANY = 3  # also a plain word


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_NOUN = re.compile(
    r"(?:passw(?:or)?d|passphrase|passcode|secret|token|key|pwd|credentials?)$"
    r"|^(?:(?:require|ssh|db|store|key|root|admin|smtp)?pass|(?:master)?auth|authorization|sig|signature)$"
)
# Before "key" or "token", one of these words makes the name that of a credential.
_GRANTS = _words(
    """access account admin api app application auth bearer bot client consumer deploy encryption hmac jwt
    license master oauth personal preshared private refresh secret security service session shared signing
    subscription vault"""
)
# Before a noun such as "key" or "token", one of these words means that the value is no secret.
_HARMLESS = _words(
    """bos cache cancellation continuation eos existing first foreign has host hot idempotency is last map
    max min next no num object pad page pagination partition primary pub public publishable pull range
    routing row second sep site sort to unexpected unk use"""
)
# After the noun, a word in _SAME still names the secret itself, and a word in _ABOUT names a fact about it.
_SAME = _words(
    """b base confirm confirmation data dev hex live new old plain prod production raw staging str string v
    value"""
)
_ABOUT = _words(
    """algorithm arn at count dir endpoint env error expiry field file filename fingerprint format hash
    header id ids length method name names path policy prefix ref sha size sock ttl type uri url usage
    version"""
)
_NO_VALUES = _words(
    """allowed always array bool boolean buffer bytes changed correct default denied disabled empty enabled
    error expired fail failed false float found hidden incorrect integer invalid masked missing never none
    null number object optional pass passed password provided read redacted removed required skipped string
    text true undefined unknown unset updated valid value varchar write"""
)
_PLACEHOLDER = re.compile(
    r"""\$[{(] | \$(?:[A-Z_][A-Z\d_]*|[a-z_]+(?:[A-Z][a-z]+)*|\d)(?:$|[-./:\[])   # a shell's
    | [#%]?\{[{%]?\s*[\w.]*(?:$|[}\s.(\[:!]) | %(?:\(|[sv]$|\w+%) | ![A-Za-z]+$   # a template's
    | <[\w|/ .-]*(?:>|$) | \[(?:secret|[A-Za-z_ ]+\]?$) | (?i:(?:\w+-)?your[-_ ])   # a manual's
    | [\W_]*$ | (?:[A-Za-z\d]+[-_])*[xX*.•…-]+$   # left out""",
    re.VERBOSE,
)
_PATH = re.compile(
    r"(?:~|\.\.?|[A-Z]:)?[/\\][\w.@/\\-]*|[a-z][a-z\d+]*://.*|arn:.*"
    r"|[\w./-]+\.(?:csv|crt|der|env|gz|html|jks|jpg|json|key|log|p12|parquet|pdf|pem|pfx|png|pub|txt|ya?ml|zip)"
)
# These letters with digits describe a password instead of being one, as in "the password is base64".
TECHNICAL = re.compile(
    r"(?i)(?:(?:sha|md|aes|rsa|utf|base|argon|pbkdf|rot|oauth|rfc|gpio)-?\d{1,4}(?:id?|-[a-z]+)?"
    r"|v?\d+(?:[.:/-]\d+)+\+?|\d+\+?-?(?:bit|byte|char|character|digit|day|stellig)s?)\.?$"
)
_LONG_AND_MIXED = re.compile(
    r"(?<![A-Za-z\d])(?=[A-Za-z]*+(?:\d{5}|\d++[A-Za-z]++\d))(?=\d*+[A-Za-z])[A-Za-z\d]{16}"
)
# Random text has about 2 characters between two changes of case or kind, and words have more than this.
_MOST_PER_PART = 3.0


@lru_cache(maxsize=4096)
def suspicion_of(name: str) -> Suspicion:
    """Return how strongly the name of a variable, field, flag or header suggests a secret."""
    words = [part.lower() for part in _PART.findall(name) if not part.isdigit()]
    nouns = [(index, found) for index, word in enumerate(words) if (found := _NOUN.search(word))]
    if not nouns:
        return Suspicion.NONE
    index, found = nouns[-1]
    noun, after = found[0], words[index + 1 :]
    before = words[index][: found.start()] or (words[index - 1] if index else "")
    is_file = bool(after) and name.endswith(f".{after[-1]}") and after[-1] not in _SAME
    if before in _HARMLESS or _ABOUT.intersection(after) or is_file:
        return Suspicion.NONE
    if not _SAME.issuperset(after):
        named = name.isupper() and noun in ("password", "secret", "token", "key")
        return Suspicion.RANDOM if named or noun == "password" or before in _GRANTS else Suspicion.NONE
    if noun == "key":
        return Suspicion.ANY if before in _GRANTS else Suspicion.RANDOM if before else Suspicion.NONE
    if noun == "token":
        return Suspicion.ANY if before in _GRANTS or (before and name.isupper()) else Suspicion.MIXED
    if noun in ("pass", "pwd"):
        return Suspicion.ANY if before and (name.isupper() or before == "db") else Suspicion.MIXED
    if noun.startswith("sig"):
        return Suspicion.RANDOM if before in ("", "amz", "goog") else Suspicion.NONE
    return Suspicion.MIXED if noun.startswith(("auth", "cred")) else Suspicion.ANY


def is_secret(value: str, suspicion: Suspicion, name: str = "") -> bool:
    if not suspicion or len(value) < 4 or value.lower().rstrip(".") in _NO_VALUES:
        return False
    if _PLACEHOLDER.match(value) or is_place(value, name):
        return False
    if suspicion == Suspicion.ANY or is_random(value):
        return True
    mixed = len(value) >= 6 and re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return suspicion == Suspicion.MIXED and bool(mixed) and " " not in value and not TECHNICAL.match(value)


def is_random(value: str) -> bool:
    parts = _PART.findall(value := value[:64])
    length = sum(map(len, parts))
    if length < 12 or " " in value or (not re.search(r"[A-Z\d]", value) and len(parts) > 1):
        return False
    # Punctuation splits a date or a name into short pieces too, so it does not count as a change.
    changes = len(parts) - len(re.findall(r"[^A-Za-z\d]+", value))
    unspeakable = re.search(r"[b-df-hj-np-tv-xz]{6}", value) is not None and length >= 16 and len(parts) == 1
    return length <= _MOST_PER_PART * changes or unspeakable or _LONG_AND_MIXED.search(value) is not None


def is_place(value: str, name: str) -> bool:
    """Say whether a value is a file's path, a URL, or an object's key in a bucket.

    Base64 is ruled out first, since it has slashes too and may begin with one.
    """
    if re.fullmatch(r"[A-Za-z\d/+=]+", value) and is_random(value):
        return False
    in_bucket = name.lower().endswith("key") and re.fullmatch(r"[\w.=-]+(?:/[\w.=-]+)+/?", value)
    return bool(in_bucket or _PATH.fullmatch(value))
