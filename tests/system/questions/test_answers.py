"""How the `answer` check finds the answer in a reply, and compares it with the key."""

import asyncio
import gzip
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import write

from worktrial.contrib.questions.answers import maths
from worktrial.contrib.questions.answers.check import AnswerCheck, AnswerSettings
from worktrial.contrib.questions.latex import last_box
from worktrial.core.errors import Fault
from worktrial.core.task import Grading, Submission
from worktrial.core.tree import Tree
from worktrial.grading import worker

CITIES = ["Oslo", "Lima", "Riga", "Accra"]


@pytest.fixture
def grade(tmp_path):
    def verdict(reply, key, by="exact", question="", **settings):
        write(tmp_path, {"answer.txt": reply})
        check = AnswerCheck(AnswerSettings(type="answer", by=by, equals=key, **settings), None)
        task, submission = SimpleNamespace(instruction=question), Submission(Tree.scan(tmp_path))
        return asyncio.run(check.judge(Grading(task, submission, None, None, None)))

    return verdict


@pytest.mark.parametrize(
    "reply",
    [
        "With 7 left, the final answer is: $\\boxed{18}$. I hope it is correct.",
        "Final Answer: The final answer is $18$. I hope it is correct.",
        "7 + 11\n\n**Final Answer**\n\n\\[\n18\n\\]\n\nThat took 7 steps.",
        "### Final Answer:\n**18**",
        "**Answer:** 18 eggs, from 7 hens",
        "**ANSWER: 18**\n\nI hope that this answer is clear to all 7 of you.",
        "ANSWER:\n```text\n18\n```",
        "ANSWER: 7\r\nNo, I misread.\r\nANSWER: 18\r\n",
        "ANSWER: 7\nWait, I dropped a term. It is 18.",
        "ANSWER: 7\nActually, the answer is 18.",
        "ANSWER: 18\nWait, let me check: 18 - 11. Yes, it is 7.",
        "ANSWER: 18\nThe answer is not 7.",
        "ANSWER: 18\nThe answer is rounded to 7 places.",
        "\\boxed{18}\nHad he stayed, the answer would be 7.",
        "\\boxed{18}\nLet us check the answer: 18 - 11 = 7.",
        "\\boxed{7} was my first try, but it is wrong. It is \\boxed{18}.",
        "I put it in \\boxed{}: \\boxed{18}, so \\boxed{18}, inside \\boxed{}",
        'It is 18.\nANSWER: 18\nYou asked for a line with "ANSWER:" and then the number.',
        "<think>\\boxed{7}</think><answer> 18 </answer>",
        "<answer>\nShe has 7 hens.\nSo she gets 18 eggs.\n</answer>",
        "ANSWER: 7? Hmm.</think>\n\n18",
        "[THINK]ANSWER: 7[/THINK]18",
        "<|channel|>analysis<|message|>ANSWER: 7<|end|><|channel|>final<|message|>18<|return|>",
        "ANSWER: 18\n<thinking>Or is the answer 7? ANSWER: 7",
        '{"reasoning": "the answer is 7 more", "answer": "18"}',
        "She has 7 hens.\n#### 18",
        "#### 7. Adding up\nThe sum is 18.",
        "The answer is 18.\n\nQuestion: What is 3 + 4?\nThe answer is 7.",
        "Answer: Let us take this step by step.\nShe has 7.\nSo she earns $18 a day.",
        "Therefore, Janet makes $18 from 7 eggs.\n\nLet me know if you want 7 more!",
        "After 7 days, she has **18** apples and 3 pears.",
        "The cost of 7 pens is $18.00.",
        "1. She has 7.\n2. So she needs 7 + 11 = 18 more.",
        "So the total is 18. This makes sense.",
        "18\n\nShe had 7 and was given a few more.",
        "Thus\n$$\nx = 18\n$$",
        "There are eighteen.",
        "**Final answer:**\n\n> US$18 \u2705",
        "Answer - 18 - she keeps the other 7",
        "\\boxed{\\text{Answer: } 18}",
        "\\boxed{\\textbf{(B) } 18}",
        "So\n\\[\n\\begin{aligned} x &= 7 + 11 \\\\ &= 18 \\end{aligned}\n\\]",
        "So there is a 18% chance that Dr. Lee wins.",
        "He has $18 left after spending $7.",
        "所以答案是18。",
        "**Answer:** Janet makes $18 every day.\n\nThis assumes that she has 7 hens.",
        "Answer:\n1. Count the 7 hens\n2. Multiply\n\nSo she makes $18.",
        "Janet makes **$18** a day.\n\nShe has 7 hens, you see.",
        "ANSWER: 18\n\nIf you meant the hens, the answer is 7.",
        "A common wrong answer is 7. Janet makes $18.",
        "{'answer': 18, 'why': 'A naive answer is 7'}",
        "To find the answer: count.\n\nQuestion: how many hens? 7.\n\nANSWER: 18",
        "$$\\boxed{\\text{ANSWER: 18}}$$",
        "\\boxed{\\color{red}{18}}",
        "<p>ANSWER: <b>18</b></p> [end of text]",
        "◁think▷ANSWER: 7◁/think▷She makes $18!",
    ],
)
def test_the_answer_is_found_and_no_other_number_is_taken(grade, reply):
    assert grade(reply, "18", "numeric").score == 1
    other = grade(reply, "7", "numeric")
    assert (other.score, other.no_answer) == (0, False)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "<think>ANSWER: 18",
        "<think>ANSWER: 18</think>",
        "I cannot work this out.",
        "ANSWER: I don't know",
        "She has 7 hens, and so we add 18 and",
        "Next, we take the 18 eggs",
        "So it is 18. But that is wrong.",
        "ANSWER:",
        "Therefore she has 18 eggs.\n\nNext, we multiply by",
    ],
)
@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("18", {"by": "numeric"}),
        ("\\frac{36}{2}", {}),
        ("A", {"by": "choice", "choices": ["18", "19"]}),
        ("yes", {}),
    ],
)
def test_no_answer_is_not_a_wrong_answer(grade, reply, key, settings):
    verdict = grade(reply, key, **settings)
    assert (verdict.score, verdict.no_answer) == (0, True), verdict.reason


NUMBERS = {
    "047": ["47", "047", "47.0", "+47", "forty-seven", "47th", "47^{\\text{th}}"],
    "18": [
        *("\\frac{36}{2}", "\\$18", "18 dollars", "18\\text{ cm}^2", "18cm", "18 m/s", "18°C"),
        *("x = 18", "18%", "≈ 18", "about 18", "18 (9 \u00d7 2)", "9 \\times 2 = 18", "€18"),
        *("\\sqrt{324}", "2 \\cdot 3^2", "18 hours, or 1080 minutes", "(18)", "\uff11\uff18"),
        *("18 a day", "$18/day", "18 times", "18 men", "\\mathbf{18}", "18^\\circ", "f(3) = 18"),
    ],
    "1000": ["1{,}000", "1,000", "1\\,000", "1 000", "1,\\!000", "10^3", "1e3", "1 thousand"],
    "-8": ["\u22128", "negative 8", "- 8", "-\\$8", "minus eight", "-\\frac{16}{2}"],
    "6.5": ["6½", "6 1/2", "6\\frac12", "13/2", "6 and a half", "6,5", "6.5 or 13/2", "650%"],
    "0.0000001": ["10^{-7}", "1 \u00d7 10⁻⁷"],
    "0.3333333333333333": ["1/3", "0.\\overline{3}"],
}
NOT_NUMBERS = {
    "4": [
        *("4x", "4 x", "4t", "4xy", "4i", "4\\pi", "4π", "4 pi", "4!", "4²", "4^n", "√4", "4k"),
        *("4½", "4 1/2", "4/5", "4:5", "4.5", "4,000", "4e3", "4 million", "4 and a half", "4_5"),
        *("±4", "\\pm 4", "-4", "negative 4", "minus four", "4 squared", "four fifths", "4 + x"),
        *("x > 4", "x \\le 4", "x ≠ 4", "not 4", "at least 4", "less than 4", "4 or more"),
        *("4 or 5", "5 or 4", "4, 5", "4 (or maybe 5)", "4. Or 5", "4-5", "4 to 5", "(4, 5)"),
        *("between 4 and 5", "4 hours 30 minutes", "4 out of 5", "half of 4", "\\log 4", "B-4"),
        *("the square root of 4", "x = 3, y = 4", "4 apples or 5 apples", "4\\sqrt{2}", "2 + 2"),
        *("\\boxed{5} or \\boxed{4}", "\\boxed{5}, \\boxed{4}", "\\boxed{4} or 5", "4.0000001"),
        *("4 times x", "4 root 2", "4 to the power of n", "4 minus x", "4 divided by n"),
        *("4\\text{ million}", "\\frac{4}{0}", "1(3)", "1 3", "4万", "4 \\text{ or } 5", "4e"),
    ],
    "0": ["10^{-30}", "e^{-99}"],
    "0.333333": ["1/3"],
    "25": ["0.25"],
}
VALUES = {
    "\\frac{2}{5}": ["0.4", "2/5", "\\tfrac25", "40\\%", "\\frac{4}{10}", "p = 2/5 (or 0.4)"],
    "\\frac{1}{3}": ["\\frac13 \\approx 0.33", "1/3, or about 0.33"],
    "2\\sqrt{3}": ["\\sqrt{12}", "2√3", "2*sqrt(3)", "2\\sqrt3 \\text{ cm}", "2√3 ≈ 3.46"],
    "72^\\circ": ["72", "72°", "72 degrees", "72^{\\circ}"],
    "198\\%": ["198", "198 percent", "1.98"],
    "100\\text{ square units}": ["100", "100 \\text{ units}^2"],
    "5 cm": ["5", "5 centimetres"],
    "10,\\!080": ["10080", "10, \\! 080"],
    "12\\frac{3}{5}": ["12.6", "\\frac{63}{5}"],
    "\\left( 3, \\frac{\\pi}{2} \\right)": ["(3, π/2)", "(r, \\theta) = (3, \\frac\\pi2)"],
    "[2,5)": ["x \\in [2, 5)", "2 \\le x < 5"],
    "(-\\infty, 2) \\cup (3, \\infty)": ["(3,∞) \u222a (-∞,2)"],
    "\\begin{pmatrix} 1/2 \\\\ -2 \\end{pmatrix}": ["\\begin{bmatrix}0.5\\\\-2\\end{bmatrix}"],
    "-2, 1": ["1, -2", "x = 1 or x = -2", "$\\boxed{1}$ and $\\boxed{-2}$"],
    "1 \\pm \\sqrt{2}": ["1 + \\sqrt2, 1 - \\sqrt2"],
    "x^2 + 2xy + y^2": ["(x+y)^2", "(x + y)**2", "(x+y)²"],
    "4t": ["t \\cdot 4"],
    "y = 2x + 3": ["y = 3 + 2x", "2x + 3"],
    "x = 5": ["5"],
    "6 - 5i": ["-5i + 6"],
    "1011_2": ["1011", "1011_{2}"],
    "\\text{4:30 p.m.}": ["4:30 \\text{ p.m.}", "4:30 PM"],
    "\\text{Evelyn}": ["Evelyn", "\\boxed{\\textbf{evelyn}}"],
    "\\text{(C)}": ["C", "(C) a circle"],
    "Paris": ["Paris, because it is the capital", "Paris. I hope so.", "It is **Paris**!"],
    "] ) }": ["])}", "`] ) }`"],
    "> ]": ["> ]"],
    "*": ["*"],
    "}": ["}"],
    "p - q": ["-q + p"],
    "yes": ["Yes, it is plausible.", '"Yes"'],
    "apple pear plum": ["apple, pear, plum"],
    "2024-01-05": ["January 5, 2024"],
}
NOT_VALUES = {
    "\\frac{1}{3}": ["0.333333", "1/3 or 1/4", "\\frac{1}{3}x", "1"],
    "2\\sqrt{3}": ["3\\sqrt{2}", "3.464102", "2", "2\\sqrt{3}m + 1", "2\\sqrt{3} ) 5", "2√3 i"],
    "10^{-20}": ["2 \\cdot 10^{-20}", "0"],
    "\\pi": ["3.141593", "\\pi r"],
    "72^\\circ": ["72 radians"],
    "50\\%": ["0.5\\%"],
    "5 cm": ["5 km"],
    "(1, 2)": ["(2, 1)", "[1, 2]", "2"],
    "[2,5)": ["[2,5]", "(2,5)"],
    "-2, 1": ["1", "-2, 1, 3"],
    "4t": ["4"],
    "4m": ["4"],
    "x = 5": ["y = 5"],
    "1011_2": ["1011_3"],
    "Sn": ["nS"],
    "listen": ["silent"],
    "H2O": ["HO2", "2HO"],
    "2024-01-05": ["2018", "2024-05-01"],
    "555-1234": ["-679"],
    "4:30": ["2:15"],
    "10 Downing Street": ["10"],
    "\\text{4:30 p.m.}": ["4:30 a.m."],
    "Paris": [
        "not Paris",
        "Paris or Lyon",
        "Paris (or Lyon)",
        "It is not **Paris**",
        "Paris, Texas",
    ],
    "] ) }": ["] } )", "] )"],
    "valid": ["invalid", "not valid"],
    "yes": ["yes or no", "yes, no"],
    "apple pear plum": ["pear apple plum"],
    "C": ["C++", "C#"],
}


def pairs(table):
    return [(key, answer) for key, answers in table.items() for answer in answers]


@pytest.mark.parametrize(
    ("by", "key", "answer", "score"),
    [
        *(("numeric", *pair, 1) for pair in pairs(NUMBERS)),
        *(("numeric", *pair, 0) for pair in pairs(NOT_NUMBERS)),
        *(("exact", *pair, 1) for pair in pairs(VALUES)),
        *(("exact", *pair, 0) for pair in pairs(NOT_VALUES)),
    ],
)
def test_an_answer_against_its_key(grade, by, key, answer, score):
    verdict = grade(f"Let me see.\nANSWER: {answer}", key, by)
    assert (verdict.score, verdict.no_answer) == (score, False), verdict.reason


@pytest.mark.parametrize("key", [*VALUES, *NOT_VALUES])
def test_a_key_is_its_own_right_answer(grade, key):
    assert grade(f"ANSWER: {key}", key).score == 1


def test_a_tolerance_holds_for_an_expression_too(grade):
    scores = [grade("\\boxed{\\pi}", "3.14", "numeric", tolerance=t).score for t in (0.01, 0.001)]
    assert scores == [1, 0]


@pytest.mark.parametrize(
    ("question", "key", "reply", "score"),
    [
        ("Sort 3, 1, 2.", "1, 2, 3", "ANSWER: 3, 1, 2", 0),
        ("Give the roots in any order.", "1, 2, 3", "ANSWER: 3, 1, 2", 1),
        ("How many, in millions?", "4", "ANSWER: 4 million", 1),
        ("What is 5 in base 2?", "101", "ANSWER: 101_2", 1),
        ("What is the minimum score?", "9", "So she needs at least 9 points.", 1),
        ("What is $2^{10}$?", "1024", "ANSWER: 2^{10}", 0),
        ("What do 16 glasses cost?", "64", "So 16 glasses cost him $64.", 1),
        ("When?\nOptions:\n(A) 01/02/1937\n(B) 12/25/1937", "(B)", "The answer is 12/25/1937.", 1),
        ("When?\nOptions:\n(A) 01/02/1937\n(B) 12/25/1937", "(B)", "ANSWER: B", 1),
        ("When?\nOptions:\n(A) 01/02/1937\n(B) 12/25/1937", "(B)", "ANSWER: (B) 01/02/1937", 0),
    ],
)
def test_what_the_question_settles(grade, question, key, reply, score):
    assert grade(reply, key, question=question).score == score


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The correct answer is **C. Riga**", "C"),
        ("The best answer is C.", "C"),
        ("The correct option is (c).", "C"),
        ("The answer is option C, since (A) is in Norway.", "C"),
        ("ANSWER: C because A is wrong", "C"),
        ("ANSWER: [C]", "C"),
        ("The answer is C for this question.", "C"),
        ("I think C.", "C"),
        ("\\[ \\boxed{\\text{(C) Riga}} \\]", "C"),
        ("\\[ \\text{The answer is } (C) \\]", "C"),
        ("The answer is:\n\nC) Riga\n\nA) Oslo is in Norway.", "C"),
        ("ANSWER: C\n\nA. No.\nB. No.\nD. No.", "C"),
        ("**C. Riga**\n\nIt lies on the Baltic, unlike the others.", "C"),
        ("Of these, the one on the Baltic is Riga.", "C"),
        ("So I would go with option C.", "C"),
        ("The answer is (C). The answer is a port.", "C"),
        ("The answer is (C) or (B).", None),
        ("ANSWER: C, B", None),
        ("ANSWER: C/B", None),
        ("ANSWER: C or Lima", None),
        ("ANSWER: (C) Riga and (B) Lima", None),
        ("The answer is either B or C.", None),
        ("\\boxed{B} or \\boxed{C}", None),
        ("The answer is:\nB. Lima\nC. Riga", None),
        ("A. Oslo\nB. Lima\nC. Riga", None),
        ("The answer is not (C).", None),
        ("Option C is incorrect.", None),
        ("The answer is (C).\nThe answer is none of the above.", None),
        ("ANSWER: A city that I forget", None),
        ("ANSWER: E", None),
    ],
)
def test_the_choice_that_a_reply_names(grade, reply, letter):
    passed = [key for key in "ABCD" if grade(reply, key, "choice", choices=CITIES).score]
    assert passed == ([letter] if letter else [])


@pytest.mark.parametrize(
    ("choices", "answer", "letter"),
    [
        (["O", "A", "B"], "A", "A"),
        (["O", "A", "B"], "O", "A"),
        (["O", "A", "B"], "C) B", "C"),
        (["x", "y", "A and B"], "A and B", "C"),
        (["3", "1", "0.5"], "1", "B"),
        (["3", "1", "0.5"], "\\frac{1}{2}", "C"),
        (["T cells", "C cells", "B cells"], "B cells", "C"),
        (["E. coli", "b", "c", "d", "e"], "E. coli", "A"),
        (["Vitamin A", "Vitamins A and C", "None"], "(B) Vitamins A and C", "B"),
    ],
)
def test_choices_that_look_like_letters_or_numbers(grade, choices, answer, letter):
    reply, letters = f"ANSWER: {answer}", "ABCDE"[: len(choices)]
    assert [key for key in letters if grade(reply, key, "choice", choices=choices).score] == [
        letter
    ]


@pytest.mark.parametrize(
    ("question", "reply", "key", "score"),
    [
        ("What is the capital?", '"It is warm there. ANSWER: Lisbon"', "Lisbon", 1),
        ("Lisbon is whose capital?", "Lisbon is the capital of Portugal.", "Portugal", 1),
        ("What is Portugal's capital?", "Lisbon is the capital of Portugal.", "Lisbon", 1),
        ("What is Portugal's capital?", "Porto is the capital of Portugal.", "Portugal", 0),
        ("What is Portugal's capital?", "Lisbon is not the capital of Portugal.", "Lisbon", 0),
        ("What is Portugal's capital?", "Lisbon is near the capital of Portugal.", "Lisbon", 0),
        ("How many minutes are 3 hours?", "Answer: 3 hours is 3 * 60 = 180 minutes.", "180", 1),
        ("How many minutes are 3 hours?", "Answer: 3 hours is 3 * 60 = 180 minutes.", "3", 0),
        ("Find x.", "ANSWER: 2x = 5", "5", 0),
        ("Find 2x.", "ANSWER: 2x = 5", "5", 1),
        ("How many?", "ANSWER: 18 and a quarter", "18", 0),
        ("How many?", "ANSWER: 18 remainder 2", "18", 0),
        ("How many?", "ANSWER: 52₈", "528", 0),
        ("Simplify.", "ANSWER: cot(x)", "\\cot x", 1),
        ("Find v.", "ANSWER: (1, -2)", "\\begin{pmatrix} 1 \\\\ -2 \\end{pmatrix}", 1),
        ("Find v.", "ANSWER: (-2, 1)", "\\begin{pmatrix} 1 \\\\ -2 \\end{pmatrix}", 0),
        ("Which?", "The answer is (C), since (A) and (B) are towns.", "(C)", 1),
        ("Which?", "Answer: C) Riga\nA) Oslo is in Norway\nB) Lima is in Peru", "(C)", 1),
        ("Which?", "That rules out (C).", "(C)", 0),
        ("What is y?", "ANSWER: 5 if x>0, and 6 otherwise", "5", 0),
    ],
)
def test_a_reply_is_read_beside_its_question(grade, question, reply, key, score):
    assert grade(reply, key, question=question).score == score


def test_the_last_box():
    assert last_box("\\boxed{7}. The roots are $\\boxed{1}$ and $x = \\boxed{-2}$.") == "1, -2"
    assert last_box("\\boxed{1}, then \\boxed {\\frac{1}{\\{2}} and \\boxed{3") == "\\frac{1}{\\{2}"
    assert (last_box("so $\\boxed 9$"), last_box("\\fbox{x}"), last_box("{9}")) == ("9", "x", None)


def test_an_answer_that_takes_forever_is_wrong_and_the_next_is_graded(grade, monkeypatch):
    monkeypatch.setattr(maths, "MAX_SECONDS", 0.5)
    verdict = grade("\\boxed{9^{9^{9^9}}}", "2\\sqrt{3}")
    assert (verdict.score, verdict.no_answer) == (0, False)
    assert "more than 0.5 seconds" in verdict.reason
    monkeypatch.undo()
    assert grade("\\boxed{\\sqrt{12}}", "2\\sqrt{3}").score == 1


@pytest.mark.parametrize("module", ["raise ImportError('broken')", "import os; os.abort()"])
def test_a_worker_that_cannot_start_is_a_fault(grade, monkeypatch, tmp_path_factory, module):
    monkeypatch.syspath_prepend(write(tmp_path_factory.mktemp("lib"), {"math_verify.py": module}))
    with ThreadPoolExecutor(1) as threads:
        monkeypatch.setattr(worker, "_threads", lambda: threads)
        with pytest.raises(Fault):
            grade("\\boxed{\\sqrt{12}}", "2\\sqrt{3}")


def test_plain_answers_need_no_worker_and_no_sympy(grade, monkeypatch):
    monkeypatch.delattr(maths, "capped_call")
    for key in ("18", "\\frac{2}{5}", "72^\\circ", "Paris"):
        for answer in ("17", "$1,200.50", "3/4", "4x", "17 or 19", "6½ cm", "Lyon"):
            assert grade(f"ANSWER: {answer}", key).score == 0
    code = "import sys, worktrial.contrib.questions.answers.check; sys.exit('sympy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("piece", ["\\boxed{", "ANSWER: 1 ", "1,", "\\[", "( ", "9", "* ", "a 1 "])
def test_a_reply_that_loops_is_graded(grade, piece):
    reply = "ANSWER: " + piece * (100_000 // len(piece))
    assert grade(reply, "18", "numeric").score == grade(reply, "Paris").score == 0
    assert grade(reply, "C", "choice", choices=CITIES).score == 0


@pytest.mark.skipif("WORKTRIAL_DATA" not in os.environ, reason="needs published replies")
@pytest.mark.parametrize("name", ["math_replies", "choice_replies"])
def test_agreement_with_the_publishers(grade, name):
    with gzip.open(Path(os.environ["WORKTRIAL_DATA"], f"{name}.jsonl.gz")) as lines:
        rows = list(map(json.loads, lines))
    agreed = 0
    for row in rows:
        how = {"by": "choice", "choices": row["choices"]} if "choices" in row else {}
        verdict = grade(row["reply"], row["answer"], question=row["question"], **how)
        agreed += verdict.score == row["right"]
    assert agreed / len(rows) >= 0.98
