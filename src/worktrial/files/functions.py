"""Which spreadsheet functions exist, and which engine can be relied on for each."""

import enum
from functools import cache

from worktrial.files.formula_syntax import Box, Call, Expression, Node, Ref, Token


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Added since Excel 2007. A file spells each with a prefix, which programs often leave out.
_PREFIXED = _words("""
    ACOT ACOTH AGGREGATE ARABIC BASE BETA.DIST BETA.INV BINOM.DIST BINOM.INV BITAND BITLSHIFT BITOR
    BITRSHIFT BITXOR CEILING.MATH CEILING.PRECISE CHISQ.DIST CHISQ.DIST.RT CHISQ.INV CHISQ.INV.RT
    CHISQ.TEST COMBINA CONCAT CONFIDENCE.NORM CONFIDENCE.T COT COTH COVARIANCE.P COVARIANCE.S CSC
    CSCH DAYS DECIMAL ENCODEURL ERF.PRECISE ERFC.PRECISE EXPON.DIST F.DIST F.DIST.RT F.INV F.INV.RT
    F.TEST FILTERXML FLOOR.MATH FLOOR.PRECISE FORECAST.ETS FORECAST.ETS.CONFINT
    FORECAST.ETS.SEASONALITY FORECAST.ETS.STAT FORECAST.LINEAR FORMULATEXT GAMMA GAMMA.DIST
    GAMMA.INV GAMMALN.PRECISE GAUSS HYPGEOM.DIST IFNA IFS ISFORMULA ISOWEEKNUM LOGNORM.DIST
    LOGNORM.INV MAXIFS MINIFS MODE.MULT MODE.SNGL MUNIT NEGBINOM.DIST NORM.DIST NORM.INV NORM.S.DIST
    NORM.S.INV NUMBERVALUE PDURATION PERCENTILE.EXC PERCENTILE.INC PERCENTRANK.EXC PERCENTRANK.INC
    PERMUTATIONA PHI POISSON.DIST QUARTILE.EXC QUARTILE.INC RANK.AVG RANK.EQ RRI SEC SECH SHEET
    SHEETS SKEW.P STDEV.P STDEV.S SWITCH T.DIST T.DIST.2T T.DIST.RT T.INV T.INV.2T T.TEST TEXTJOIN
    UNICHAR UNICODE VAR.P VAR.S WEIBULL.DIST XOR Z.TEST
""")
# Excel has these, and neither engine. TABLE stands for a what-if data table.
INCALCULABLE = _words("BAHTTEXT DBCS GETPIVOTDATA GROUPBY PHONETIC PIVOTBY TABLE USDOLLAR")
# These reach outside the workbook, so no engine is shown them.
_OUTSIDE = ("CALL", "CUBE", "INFO", "REGISTER", "RTD")
REFERS_ANYWHERE = _words("INDIRECT OFFSET")

# What IronCalc is known to calculate as LibreOffice does. A letter says what each argument may be:
# s a single value, r that or a range, a either or a calculated array. The last two letters repeat.
_COMMON = {
    "s": """ABS CHOOSE CONCATENATE COS CUMIPMT CUMPRINC DATE DAY DAYS EDATE EOMONTH EXP FALSE
        FV HYPERLINK IF IFERROR IFNA IFS IPMT ISBLANK ISERROR ISNA ISNUMBER ISTEXT LEFT LEN LN LOG
        LOG10 LOWER MID MONTH NA NOT NPER PI PMT POWER PPMT PV RIGHT ROUND ROUNDDOWN ROUNDUP SIGN
        SIN SLN SQRT SUBSTITUTE SWITCH TAN TODAY TRIM TRUE UPPER WEEKDAY YEAR""",
    "r": """AND AVERAGE COLUMN COLUMNS CONCAT COUNT COUNTBLANK MEDIAN OR PRODUCT ROW STDEV STDEV.P
        STDEV.S STDEVP VAR VAR.P VAR.S VARP""",
    "a": "COUNTA MAX MIN ROWS SUM SUMPRODUCT",
    "rs": "COUNTIF COUNTIFS IRR LARGE SMALL",
    "rss": "INDEX",
    "rrs": "AVERAGEIFS MAXIFS MINIFS SUMIFS",
    "rsr": "AVERAGEIF SUMIF",
    "srr": "NPV",
    "srss": "HLOOKUP MATCH RANK RANK.EQ VLOOKUP",
    "ssrr": "TEXTJOIN",
}
# LibreOffice lacks these, or did until lately, so they are always IronCalc's.
_MODERN = {
    "s": """BINOM.DIST.RANGE IMCOSH IMCOT IMCSC IMCSCH IMSEC IMSECH IMSINH IMTAN ISOMITTED RANDARRAY
        REGEXEXTRACT REGEXREPLACE REGEXTEST SEQUENCE TEXTAFTER TEXTBEFORE TEXTSPLIT VALUETOTEXT""",
    "a": """ARRAYTOTEXT BYCOL BYROW CHOOSECOLS CHOOSEROWS DROP EXPAND FILTER HSTACK LAMBDA MAKEARRAY
        MAP REDUCE SCAN SORT SORTBY TAKE TOCOL TOROW UNIQUE VSTACK WRAPCOLS WRAPROWS""",
    "r": "PERCENTOF TRIMRANGE",
    "srrss": "XLOOKUP",
    "srss": "XMATCH",
}
MODERN = _words(" ".join(_MODERN.values()))
_SIGNATURES = {
    name: letters
    for table in (_COMMON, _MODERN)
    for letters, names in table.items()
    for name in names.split()
}
_MAKES_ARRAYS = (MODERN | REFERS_ANYWHERE | {"MUNIT"}) - _words("""
    ARRAYTOTEXT ISOMITTED LAMBDA PERCENTOF REGEXREPLACE REGEXTEST TEXTAFTER TEXTBEFORE VALUETOTEXT
    XLOOKUP XMATCH
""")
_PASSES_RANGES = _words("CHOOSE COLUMN IF IFERROR IFNA IFS ROW SWITCH")

# These count empty cells, or go straight to those that are filled.
_TAKES_ANY_HEIGHT = _words("""
    AVERAGEIF AVERAGEIFS COUNTBLANK COUNTIF COUNTIFS INDEX MAXIFS MINIFS OFFSET ROWS SUMIF SUMIFS
""")
_TALL = 65_000  # Rows. Such a range stands for all that a column holds.


class Shape(enum.IntEnum):
    SINGLE = 0
    RANGE = 1
    ARRAY = 2


_LARGEST = {"s": Shape.SINGLE, "r": Shape.RANGE, "a": Shape.ARRAY}


@cache
def exists(name: str) -> bool:
    from openpyxl.utils.formulas import FORMULAE

    known = name in FORMULAE or name in _PREFIXED | MODERN | INCALCULABLE
    return not name or (known and not name.startswith(_OUTSIDE))


def file_spelling(name: str) -> str:
    return f"_xlfn.{name}" if name in _PREFIXED else name


def largest_argument(name: str, index: int) -> Shape:
    letters = _SIGNATURES.get(name, "s")
    if index >= len(letters):
        index = max(len(letters) - 2 + (index - len(letters)) % 2, 0) if letters[1:] else 0
    return _LARGEST[letters[index]]


def shape_of(expression: Expression) -> Shape:
    """The most that it may give."""
    shapes = [_shape_of_node(node) for node in expression]
    if len(shapes) == 1:
        return shapes[0]
    return Shape.ARRAY if any(shapes) or Token("sign", ":") in expression else Shape.SINGLE


def _shape_of_node(node: Node) -> Shape:
    if isinstance(node, Token):
        return Shape.ARRAY if node.kind == "array" else Shape.SINGLE
    if isinstance(node, Ref):
        return Shape.RANGE if node.spill or node.box.size != (1, 1) else Shape.SINGLE
    shapes = [shape_of(argument) for argument in node.arguments]
    if not node.name:
        return max(shapes, default=Shape.SINGLE)
    spread = (
        shape and (node.name in _PASSES_RANGES or not largest_argument(node.name, index))
        for index, shape in enumerate(shapes)
    )
    if node.name in _MAKES_ARRAYS or any(spread):
        return Shape.ARRAY
    return Shape.RANGE if _picks_a_line(node) else Shape.SINGLE


def _picks_a_line(call: Call) -> bool:
    """A lookup that may give a whole row or column, and not one cell."""
    match call:
        case Call("XLOOKUP", [_, [Ref(_, keys, False)], [Ref(_, results, False)], *_]):
            return keys.size != results.size
        case Call("INDEX", [source, *indices]):
            is_line = isinstance(source[0], Ref) and 1 in source[0].box.size if source else False
            is_whole = any(index in ([], [Token("number", "0")]) for index in indices)
            return is_whole or (len(indices) == 1 and not is_line)
    return call.name == "XLOOKUP"


def suits_ironcalc(expression: Expression, as_array: bool) -> bool:
    """`as_array` says that a sign applies to each cell of a range, and not to one of them."""
    if len(expression) > 1 and not as_array and shape_of(expression):
        return False
    return all(_node_suits(node, as_array) for node in expression)


def _node_suits(node: Node, as_array: bool) -> bool:
    if isinstance(node, Token):
        return node.kind != "space" and node != Token("sign", ":")
    if isinstance(node, Ref):
        return True
    if not node.name:
        return len(node.arguments) == 1 and suits_ironcalc(node.arguments[0], as_array)
    if node.name not in _SIGNATURES or (node.name in ("ROW", "COLUMN") and shape_of([node])):
        return False
    # It does not count the empty cells past a sheet's last row as unequal to something.
    texts = (t.text for one in node.arguments for t in one if isinstance(t, Token))
    if node.name.startswith("COUNTIF") and any(text.startswith('"<>') for text in texts):
        return False
    as_array = as_array or node.name == "SUMPRODUCT"
    return all(argument_suits(node, index, as_array) for index in range(len(node.arguments)))


def argument_suits(call: Call, index: int, as_array: bool) -> bool:
    argument = call.arguments[index]
    fits = shape_of(argument) <= largest_argument(call.name, index)
    return fits and suits_ironcalc(argument, as_array)


def is_tall(node: Node) -> bool:
    return isinstance(node, Ref) and node.box.size[0] >= _TALL


def shortened(expression: Expression, height: int) -> Expression:
    """With such as A:A cut to `height` rows, since an engine would go through a million."""

    def cut(node: Node) -> Node:
        if isinstance(node, Ref) and is_tall(node) and node.box.size[0] > height:
            return node._replace(box=Box.at(node.box[:2], (height, node.box.size[1])))
        if not isinstance(node, Call):
            return node
        is_spared = node.name in _TAKES_ANY_HEIGHT
        arguments = [
            one if is_spared and len(one) == 1 and is_tall(one[0]) else shortened(one, height)
            for one in node.arguments
        ]
        return Call(node.name, arguments)

    return [cut(node) for node in expression]


def in_older_terms(node: Node) -> Node:
    """An exact XLOOKUP or XMATCH as INDEX and MATCH, which LibreOffice applies to arrays."""
    zero: Expression = [Token("number", "0")]
    one: Expression = [Token("number", "1")]
    exact: list[list[Expression]] = [[], [[]], [zero], [[], one], [zero, one]]
    match node:
        case Call("XMATCH", [key, keys, *modes]) if modes in exact:
            return Call("MATCH", [key, keys, zero])
        case Call("XLOOKUP", [key, keys, [Ref(_, box, False)] as results, *rest]) if (
            rest[1:] in exact and 1 in box.size
        ):
            place = Call("MATCH", [key, keys, zero])
            found = Call("INDEX", [list(results), [place]])
            if not rest or not rest[0]:
                return found
            return Call("IF", [[Call("ISNA", [[place]])], rest[0], [found]])
    return node
