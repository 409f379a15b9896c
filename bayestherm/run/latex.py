"""Any text as LaTeX that compiles with no package, and shows what was written."""

from __future__ import annotations

import re
import unicodedata
from collections import deque


def _pairs(words: str) -> dict[str, str]:
    """From words that are a character and then its LaTeX."""
    return {word[0]: word[1:] for word in words.split()}


_GREEK = _pairs(
    "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho σsigma τtau "
    "υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"
)
_SIGNS = _GREEK | _pairs(
    "±pm ×times ·cdot ≤leq ≥geq ≈approx ∞infty →to ⟨langle ⟩rangle ∂partial √surd ℓell ⊙odot ∫int …ldots"
)
_TEXT = {
    **{sign: f"$\\{name}$" for sign, name in _SIGNS.items()},
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # which could pass for arguments of \\ or \caption
    **_pairs(r"""\\textbackslash{} ^\^{} ~\~{} "'' `{}` −$-$ –-- —--- ’' °$^\circ$ ½1/2 ß\ss{} ø\o{} ł\l{}"""),
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}

# What a label may use between dollars. Anything else could fail to compile, or read and write files.
_SYMBOLS = {
    *_SIGNS.values(),
    *re.findall(r"\w+", "varepsilon vartheta varphi varrho varpi hbar star ast prime dagger circ oplus sim le ge mp"),
    *re.findall(r"\w+", "nabla perp parallel propto rm it bf cal"),
}
_SPACED = {*re.findall(r"\w+", "ln log exp sin cos tan min max sum quad"), *",;! %{}_#&|"}  # not for a bare script
_FONTS = {"mathrm", "mathit", "mathbf", "mathsf", "mathtt", "mathcal"}
_ARGUMENTS = {**dict.fromkeys([*_FONTS, "hat", "bar", "tilde", "dot", "vec", "overline", "sqrt"], 1), "frac": 2}
LONGEST_FORMULA = 200


def escape(text: str) -> str:
    """Plain text. A character that LaTeX lacks is shown by its code."""
    signed = re.sub(r"(?<![\w.)-])-(?=\.?\d|inf)", "−", unicodedata.normalize("NFC", text))
    return "".join(map(_character, " ".join(signed.split())))


def _character(sign: str) -> str:
    if sign in _TEXT:
        return _TEXT[sign]
    if sign.isascii() and sign.isprintable():
        return sign
    base, *marks = list(unicodedata.normalize("NFKD", sign))
    kind = unicodedata.decomposition(sign).partition(" ")[0]
    if not marks and base != sign:  # such as a subscript, or the micro sign
        script = {"<sub>": "textsubscript", "<super>": "textsuperscript"}.get(kind)
        return f"\\{script}{{{_character(base)}}}" if script else _character(base)
    if len(marks) == 1 and marks[0] in _ACCENTS and base.isascii() and base.isalpha():
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(sign):04X})"


def label(text: str) -> str:
    """Text in which `$...$` is mathematics, as in a plot. A formula that is not sure to compile stays text."""
    pieces = re.split(r"(?<!\\)\$", text)
    if len(pieces) % 2 == 0 or not all(map(_is_formula, pieces[1::2])):
        return escape(text)
    # The bars keep the spaces beside a formula.
    return "".join(f"${x}$" if i % 2 else escape(f"|{x}|")[3:-3] for i, x in enumerate(pieces))


def _is_formula(source: str) -> bool:
    if not (source.strip() and len(source) <= LONGEST_FORMULA and source.isascii() and source.isprintable()):
        return False
    tokens = deque(re.findall(r"\\[A-Za-z]+|\\.|\S", source))
    return _sequence(tokens) and not tokens


def _sequence(tokens: deque[str]) -> bool:
    """Consume atoms, each with at most one script of each kind, up to a closing brace."""
    scripts = ""
    while tokens and tokens[0] != "}":
        if tokens[0] not in ("^", "_", "'"):
            scripts = ""
            if not _atom(tokens):
                return False
            continue
        script = tokens.popleft()
        if script.replace("'", "^") in scripts or not (script == "'" or _argument(tokens)):
            return False
        scripts += script.replace("'", "^")
    return True


def _argument(tokens: deque[str]) -> bool:
    bare = {*_SIGNS.values(), *_FONTS, "star", "ast", "prime"} - {"int", "ldots", "surd"}
    return bool(tokens) and (not tokens[0].startswith("\\") or tokens[0][1:] in bare) and _atom(tokens)


def _atom(tokens: deque[str]) -> bool:
    token = tokens.popleft()
    if token == "{":
        return _sequence(tokens) and bool(tokens) and tokens.popleft() == "}"
    if not token.startswith("\\"):
        return token.isalnum() or token in "+-=*/()[]<>|.,:;!"
    if token[1:] in _ARGUMENTS:
        return all(_operand(tokens) for _ in range(_ARGUMENTS[token[1:]]))
    return token[1:] in _SYMBOLS or token[1:] in _SPACED


def _operand(tokens: deque[str]) -> bool:
    """A macro takes one token or one group."""
    single = bool(tokens) and (tokens[0] == "{" or tokens[0].isalnum() or tokens[0][1:] in _GREEK.values())
    return single and _atom(tokens)
