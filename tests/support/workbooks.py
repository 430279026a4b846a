"""Workbooks with formulas and no saved values, and what they should come to."""

import datetime
import io

import openpyxl
import pytest
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.table import Table
from support.checks import judge, saved, workbook

from worktrial.files.xlsx import read_workbook

SALES = [
    ["region", "n", "day"],
    ["east", 10, datetime.date(2026, 1, 31)],
    ["west", 20, datetime.date(2026, 2, 3)],
    ["east", 30, datetime.date(2026, 3, 1)],
    ["north", 40, datetime.date(2026, 4, 1)],
]
FIRST_ROW = 11

# Every function that IronCalc is trusted with is here, and both engines must give these values.
COMMON = {
    "ABS(-2)+SQRT(4)+POWER(2,3)+SIGN(-3)-2^2": 7,
    "EXP(LN(2))+LOG(8,2)+LOG10(100)+SIN(PI()/2)+COS(0)+TAN(0)": 9,
    "ROUND(2.675,2)+ROUND(-2.5,0)+ROUND(1.005*1000,-1)": 1009.68,
    "ROUNDUP(0.1+0.2,1)+ROUNDDOWN(4.35*100,0)": 435.3,
    'IF(AND(0.1+0.2=0.3,OR(B3<1,NOT(FALSE())),TRUE()),"y","n")': "y",
    'IFERROR(1/0,"x")&IFNA(NA(),"y")&CHOOSE(2,"a","b")': "xyb",
    'IFS(B2>50,"a",TRUE,"b")&SWITCH(B2,10,"c","d")': "bc",
    "ISNUMBER(B2)+ISBLANK(Z9)+ISTEXT(A2)+ISERROR(1/0)+ISNA(1)": 4,
    'LEFT(A2,2)&RIGHT(A2)&MID(A2,2,2)&LEN(A2)&UPPER("a")&LOWER("B")': "eatas4Ab",
    'CONCATENATE(TRIM(" a   b "),SUBSTITUTE(A2,"e","E"),B2)&CONCAT(A2:A3)': "a bEast10eastwest",
    'TEXTJOIN("-",TRUE,A2:A7)': "east-west-east-north",
    'HYPERLINK("#A1","top")': "top",
    "SUM(B:B)+AVERAGE(B2:B9)+MIN(B2:B5)+MAX(B2:B5,7)+MEDIAN(B2:B5)+PRODUCT(B2:B3)": 400,
    "COUNT(A1:C5)&COUNTA(A1:C9)&COUNTBLANK(A1:A9)&ROWS(A1:C5)&COLUMNS(A1:C5)": "815453",
    "ROW(B3)*COLUMN()": 18,
    "LARGE(B2:B5,2)+SMALL(B2:B5,1)+RANK(B3,B2:B5)+RANK.EQ(B3,B2:B5,1)": 45,
    "VAR(B2:B5)+VAR.S(B2:B5)+VARP(B2:B5)+VAR.P(B2:B5)": 1750 / 3,
    "STDEV(B2:B5)*STDEV.S(B2:B5)+STDEVP(B2:B5)*STDEV.P(B2:B5)": 875 / 3,
    'COUNTIF(A2:A5,"E*")&COUNTIF(B2:B5,">"&B2)&COUNTIFS(A2:A5,"east",B2:B5,"<=10")': "231",
    'SUMIF(A:A,"east",B:B)+SUMIFS(B2:B5,A2:A5,"<>west",C2:C5,">="&DATE(2026,2,1))': 110,
    'AVERAGEIF(A2:A5,"east",B2:B5)+AVERAGEIFS(B2:B5,A2:A5,"east")': 40,
    'MAXIFS(B2:B5,A2:A5,"east")-_xlfn.MINIFS(B2:B5,A2:A5,"east")': 20,
    'VLOOKUP("WEST",A2:B5,2,FALSE)+HLOOKUP("n",A1:C5,4,0)+MATCH(25,B2:B5)': 52,
    'INDEX(B2:B5,MATCH("north",A2:A5,0))+SUM(INDEX(B2:C5,0,1))': 140,
    'SUMPRODUCT((A2:A5="east")*B2:B5)+SUMPRODUCT(--(B2:B5>15),B2:B5)': 130,
    "YEAR(C2)&MONTH(EDATE(C2,1))&DAY(EOMONTH(C2,1))&WEEKDAY(C2,2)&DAYS(C3,C2)": "202622863",
    "IF(TODAY()>DATE(2000,14,35),1,0)": 1,
    "PMT(0.01,12,-1000)-IPMT(0.01,3,12,-1000)-PPMT(0.01,3,12,-1000)+SLN(100,10,9)": 10,
    "FV(0.05,2,-10)+PV(0.25,1,-10)+NPV(1,B2:B3)+NPER(0,-10,100)": 48.5,
    "CUMPRINC(0.1,2,210,1,2,0)+CUMIPMT(0.1,2,210,1,2,0)": -242,
    "ROUND(IRR(D2:D3),6)": 0.1,
    "SUM(Sales[n])+SUM(Sales[[#Data],[n]])+COUNTA(Sales[#Headers])+rate*2": 223,
    "SUM(Sales[[#Data],n],Data:Data!B2)": 110,
    'VLOOKUP("west",A:B,2,0)+SUMPRODUCT((A:A="east")*1)+ROWS(A:A)+INDEX(B:B,999)': 1_048_598,
    '"3"+4+Z9+B2%': 7.1,
    "NEWER(B2)": "#NAME?",
    'IFERROR(WEBSERVICE("x"),"kept in")': "kept in",
    "SUM(B2:B5": "#NAME?",
    "[1]Other!A1": "#REF!",
}


def opened(folder, data, **how):
    (path := folder / "book.xlsx").write_bytes(data)
    return read_workbook(path, 10**7, **how)


def sales(**cells):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=SALES)))
    book.active.add_table(Table(displayName="Sales", ref="A1:C5"))
    book.defined_names["rate"] = DefinedName("rate", attr_text="Data!$B$2")
    book.defined_names["double"] = DefinedName(
        "double", attr_text="_xlfn.LAMBDA(_xlpm.x,_xlpm.x*2)"
    )
    for address, content in {"D2": -100, "D3": 110, **cells}.items():
        book.active[address] = content
    return saved(book)


def assert_results(folder, expected):
    formulas = {f"F{row}": f"={formula}" for row, formula in enumerate(expected, FIRST_ROW)}
    sheet = dict(opened(folder, sales(**formulas)).sheets["Data"].cells())
    found = {}
    for row, (formula, value) in enumerate(expected.items(), FIRST_ROW):
        cell = sheet[row, 6]
        is_number = cell.is_number and not isinstance(value, str)
        found[formula] = pytest.approx(float(cell.text)) if is_number else cell.unknown or cell.text
    assert found == expected


INPUTS = [["Rate", 0.1], ["Net", 200]]


def model(tax="=Inputs!B1*Inputs!B2", gross="=B1+Inputs!B2"):
    return workbook(Summary=[["Tax", tax], ["Gross", gross]], Inputs=INPUTS)


def judge_model(folder, output, **settings):
    return judge(folder, "workbook", model(), output, "a.xlsx", **{"cells": "B1:B3"} | settings)
