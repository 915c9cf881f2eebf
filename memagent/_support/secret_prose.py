"""Find the passwords that a sentence gives away, as in "my password is sunflower" or "Passwort: geheim42"."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from .secret_labels import Span
from .secret_values import TECHNICAL, Suspicion, is_secret
from .terms import STOP_WORDS

_ENGLISH = ("password", "passphrase", "passcode")
_TRANSLATED = (
    *("passwort", "kennwort", "mot de passe", "contrasena", "senha", "palavra-passe", "wachtwoord", "haslo"),
    *("passord", "adgangskode", "salasana", "parola", "heslo", "kata sandi"),
)
# These nouns have other meanings too, so a plain word after them is never taken for a secret.
_AMBIGUOUS = ("pin", "pw", "api key", "secret key", "access token", "clave")
_NOT_ASCII = (
    *("contraseña", "hasło", "lösenord", "şifre", "jelszó", "mật khẩu", "пароль", "κωδικός"),
    *("密码", "密碼", "口令", "パスワード", "暗証番号", "비밀번호", "암호"),
    *("كلمة المرور", "كلمة السر", "סיסמה", "पासवर्ड", "รหัสผ่าน"),
)
_SPELLINGS = tuple({form for noun in _NOT_ASCII for form in (noun, noun.capitalize(), noun.upper())})

_IS = r"is|was|will\ be|ist|lautet|war|est|es|era|é|è|är|er|je|jest|adalah|là|это|είναι|هي|היא"
_ADVERBS = r"(?:\ (?:now|still|just|simply|actually|currently|jetzt|maintenant|ahora|agora))?"
# This matches the words that say whose password it is, as in "for the office".
_WHOSE = r"""\ (?:for|of|on|to|at|in|i|we|you|für|fürs|von|vom|zum|du|de|des|pour|del|para|do|da|di|per|voor
    |van|för|till|til|от|для|к|wi-?fi|wlan|code|number)\b(?:\ [^\s,;:!?"\\=(]{1,40}+(?<!\.)){0,6}?"""
_LINK = re.compile(
    rf"""(?:
        (?P<label>(?:\\{{0,7}}["']|\*\*)?\ ?[:=：](?![:=])(?:\*\*)?)
      | (?P<whose>{_WHOSE})?(?:
            (?P<verb>(?:'s|\ (?:{_IS})){_ADVERBS}(?:\ ?:|(?=\ )))
          | (?P<changed>(?:\ (?:is|was|has\ been))?(?:\ (?:set|reset|changed))?\ (?:to|auf)(?=\ ))
          | (?P<colon>\ ?:(?=\ )|\ [—–-](?=\ )))
      | (?P<particle>\ ?(?:就?是|[改设設]?[为為成]|は|[는은]|คือ)\ ?[:：]?)
      | (?P<nothing>)
    )\ {{0,9}}+(?=\S)""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED = re.compile(
    r"""(?:\\{0,7}["'`]|\*\*|[“„‘«「])([^\r\n"'`\\“”’»」*]{1,100}+)(?:\\{0,7}["'`]|\*\*|[“”’»」])"""
)
# An unquoted value also ends where a script without spaces begins.
_BARE = re.compile(r"""[^\s"'`\\“”‘’\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]{1,100}+""")
_CLAUSE_ENDS = re.compile(
    r"""[.,;!)]*+(?:[ \t]*+(?:$|[\r\n]|\\*["'](?!\w)|"""
    r"""[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef])|(?<=[.,;!)])\ """
    r"|\ (?:and|but|if|so|please|thanks|btw|now|for (?:the|my|our)|to (?:log|sign)|"
    r"[(—–-]|und|et|y|e|и|है)(?:\ |(?<=\()|[.!]|$))"
)
_PHRASE = re.compile(r"[a-z]{2,20}+(?: [a-z]{2,20}+){2,9}+")
_CHANGES = re.compile(r"(?i)\b(?:set|reset|chang|updat|änder|setz)\w* (?:\S+ ){0,3}$")
_USES = re.compile(r"(?i)\b(?:with|use|using) (?:the )?$")
_NAMED_AFTER = re.compile(r"(?i)(\S+) (?:is|as) (?:my|our|the|your) (?:[\w-]+ )?$")
_CODE = re.compile(r"[\w.]*[(\[<]|[A-Za-z_]+(?:[._/][A-Za-z_]+\d?)+$|[-@:]")
_COUNTED = re.compile(r"(?i) ?(?:char|bit|byte|digit|time|day|second|round|iteration|zeichen|[位个個])")
# People use these words to say something about a password, so they are not taken for one. Participles and
# most adjectives are recognised by their endings instead.
_REMARKS = frozenset(
    """absent access again alone ambiguous anything authenticate available back bad bcrypt blank broken
    auth database entry field fields garbage hashes input length manager policy prompt recovery strength
    support built chosen drawn held left lengthy made meant older overwritten seen taken thrown told wrapped
    cleartext common compliant complex confidential confirm constant continue critical current different done
    down easy either enough equal everything fake fine forgot forgotten four given gone good great hard hash
    here important inactive incomplete insecure insufficient irrelevant kept known later like lock login long
    lost lowercase mandatory match mine mismatch necessary new next nothing numeric okay old only open
    otherwise ours over plain plaintext present private proceed public random ready redundant reset right
    safe same secure sensitive sent set short shown similar simple something somewhere sorry stale static
    stolen strong sufficient temporary theirs today tomorrow too unavailable unclear unique unlock
    unnecessary unsafe uppercase verify weak whatever written wrong yesterday yours
    abgelaufen erforderlich falsch geändert korrekt kurz leer optional pflicht richtig schwach sicher
    ungültig unbekannt unsicher vergessen weg zurücksetzen ändern
    correcte erroné expiré faible faux incorrecte invalide mauvais obligatoire oublié requis valide vide
    caducada correcta débil incorrecta inválida necesaria obligatoria opcional requerida segura válida
    correta errada fraca incorreta obrigatória errata obbligatoria sbagliata scaduta
    fout ongeldig onjuist vereist verkeerd verlopen verplicht felaktigt feil forkert ogiltigt
    błędne nieprawidłowe wymagane nesprávné salah неверный неправильный обязателен""".split()  # noqa: SIM905
)
_REMARK_ENDING = re.compile(
    r"(?:[aeiouy].*(?:[^e]ed|ing|[^fi]ly|less|ful)|[ai]ble|ous|ial|ical|eric|tion|[st]ive)$|^\w+-\w+$"
)
# These scripts have no spaces, so one character marks a remark: "wrong", "must", "please", "what" and so on.
_CHINESE_OR_JAPANESE = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{3,10}+(?!\w)")
_CHINESE_OR_JAPANESE_REMARKS = frozenset(
    "的了不无無没沒未空错錯误誤对對确確必请請输輸什多吗嗎期效位密忘至をがはで"
)
_ESCAPE = re.compile(r"(?<!\\)\\++u([\da-fA-F]{4})")
_LOOK_BACK = 80


def in_prose(text: str, lowered: str) -> Iterator[Span]:
    if "\\u" in text and _ESCAPE.search(text):
        yield from _in_escaped(text)
    else:
        yield from _in_plain(text, lowered)


def _in_escaped(text: str) -> Iterator[Span]:
    """Yield the passwords in a text that has Unicode escapes, as JSON often does.

    The spans refer to the escaped text.
    """
    places, shifts = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
    plain = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    for start, end in _in_plain(plain, plain.encode("ascii", "replace").decode().lower()):
        yield start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)]


def _in_plain(text: str, lowered: str) -> Iterator[Span]:
    searches = [
        (lowered, (*_ENGLISH, *_TRANSLATED, *_AMBIGUOUS)),
        (text, () if text.isascii() else _SPELLINGS),
    ]
    for view, nouns in searches:
        for noun in nouns:
            end = 0
            while (at := view.find(noun, end)) >= 0:
                end = at + len(noun)
                if noun in _AMBIGUOUS and (
                    lowered[at - 1 : at].isalnum() or lowered[end : end + 1].isalnum()
                ):
                    continue
                before = text[max(at - _LOOK_BACK, 0) : at]
                if span := _after(text, end, noun, before) or _before(at, noun, before):
                    yield span


def _after(text: str, at: int, noun: str, before: str) -> Span | None:
    if noun.lower() == "şifre":  # Turkish says "my password" with an ending
        at += len(re.findall(r"^\w{0,4}", text[at : at + 4])[0])
    if not (link := _LINK.match(text, at)):
        return None
    kind, start = link.lastgroup, link.end()
    is_english = noun in _ENGLISH or noun in _AMBIGUOUS
    if (
        is_english
        and noun not in ("pin", "pw", "clave")
        and (kind == "label" or before.endswith(("_", ".", "-", "/", "$")))
    ):
        return None  # This is a name in code or configuration, which `secret_labels` handles.
    if kind == "nothing" and start == at and noun.isascii():
        return None
    if kind == "changed" and link["changed"].count(" ") == 1 and not _CHANGES.search(before):
        kind = "colon"  # as in "enter your password to continue"
    states_it = noun not in _AMBIGUOUS and (
        kind in ("label", "verb", "changed", "particle")
        or (kind == "colon" and link["whose"] is not None and link["colon"] == ":")
        or (kind == "nothing" and _USES.search(before) is not None)
    )

    if quoted := _QUOTED.match(text, start):
        value, words = quoted[1], quoted[1].lower().split()
        is_text = value != value.strip() or (len(words) > 1 and not STOP_WORDS.isdisjoint(words))
        is_word = (
            states_it and not is_text and value.lower() not in _REMARKS and is_secret(value, Suspicion.ANY)
        )
        return quoted.span(1) if is_word or _is_no_word(value, noun, kind) else None
    if not (bare := _BARE.match(text, start)):
        word = _CHINESE_OR_JAPANESE.match(text, start) if states_it and link[0].strip() != "は" else None
        return word.span() if word and _CHINESE_OR_JAPANESE_REMARKS.isdisjoint(word[0]) else None
    value = bare[0].rstrip(".,;:?" if "(" in bare[0] else ".,;:?)]}")
    end = start + len(value)
    if _is_no_word(value, noun, kind):
        return None if _COUNTED.match(text, end) else (start, end)
    if not states_it:
        return None
    if phrase := _PHRASE.match(text, start):
        words = phrase[0].split()
        is_ours = noun == "passphrase" or before.lower().endswith("my ")
        if is_ours and _CLAUSE_ENDS.match(text, phrase.end()) and sum(map(_is_remark, words)) == 0:
            return phrase.span()
    value = value.rstrip("!")
    end = start + len(value)
    is_word = is_secret(value, Suspicion.ANY) and not (_CODE.match(value) or TECHNICAL.match(value))
    if not is_word or _is_remark(value) or value.lower() == noun.lower():
        return None
    return (start, end) if _CLAUSE_ENDS.match(text, end) else None


def _before(at: int, noun: str, before: str) -> Span | None:
    """Return the span of a password that comes before the noun, as in "hunter22 is my password"."""
    if noun in _ENGLISH and (" is " in before or " as " in before) and (found := _NAMED_AFTER.search(before)):
        value = found[1].rpartition('":"')[2].strip("\"'`\\{[")
        if _BARE.fullmatch(value) and _is_no_word(value, noun, "nothing"):
            start = at - len(before) + found.start(1) + found[1].rindex(value)
            return start, start + len(value)
    return None


def _is_no_word(value: str, noun: str, kind: str | None) -> bool:
    """Say whether a value looks like a password wherever it stands in a sentence."""
    if value.isdecimal():
        is_stated = kind != "nothing" or noun == "pin" or len(value) >= 6
        return len(value) >= 4 and is_stated
    if noun == "pin" or " " in value or _CODE.match(value):
        return False
    has_mark = kind != "nothing" and len(value) >= 6 and re.search(r"[A-Za-z][!@#$%^&*+]+[A-Za-z]", value)
    return is_secret(value, Suspicion.ANY if has_mark else Suspicion.MIXED)


def _is_remark(word: str) -> bool:
    word = word.lower()
    return word in _REMARKS or word in STOP_WORDS or _REMARK_ENDING.search(word) is not None
