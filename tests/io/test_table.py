import bz2
import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayestherm as bt
from bayestherm.bundled import PIPELINES
from bayestherm.io import read_table
from bayestherm.io.matrix import read_matrix

CSV = "x,y,error\n1.0,3.221,0.3\n2.0,4.927,0.2\n3.0,6.889,0.4\n"
X, Y, ERROR = np.array([[1, 2, 3], [3.221, 4.927, 6.889], [0.3, 0.2, 0.4]])


@pytest.fixture
def write(tmp_path):
    def write(content, name="line.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def starter(path):
    return bt.likelihoods.load("line.py:likelihood", {"file": str(path)}, PIPELINES)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "y,x,error\n3.221,1,0.3\n4.927,2,0.2\n6.889,3,0.4",
        CSV.replace(",", ";"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", " ").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", "\t").replace("x\t", "x\t\t"),
        "".join(f'"{line}"\n'.replace(",", '","') for line in CSV.split()),
        CSV.replace("error", "error,note").replace("0.3", '0.3,"dim, 2 nights"'),
        "Run 7,,\nRows,3,\n\n" + CSV.replace("error\n", "error\ns,m,km\n"),
        CSV.replace(",", " ").replace("x y", "X (s) Y (m)"),
        "".join(f'"{line}"\n' for line in CSV.replace(",", " ").splitlines()),
        CSV.replace(",", " ").replace("\n", ",\n"),
        CSV.replace("error", "error,note").replace("0.2", '0.2,"see # 2:\n1,2,3"'),
        "Run of 3 May\n\nX (s);Y;Error;Note\n1,0;3,221;0,3;first\n2,0;4,927;0,2;\n3,0;6,889;0,4;\n",
        "```\n" + CSV + "```",
        '# "a stray quote\n"and another\n' + CSV,
        ("Température µ\n" + CSV).encode("cp1252"),
    ],
)
def test_the_starter_reads_its_data_however_they_were_saved(write, content):
    variance = ERROR**2 + 0.1**2
    exact = -0.5 * np.sum((Y - 2 * X - 1) ** 2 / variance + np.log(2 * np.pi * variance))
    assert starter(write(content))(np.array([[2, 1, 0.1]])) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("1.0", "#DIV/0!"), r"row 1 \(line 2\).*#DIV/0!"),
        (CSV.replace("2.0", "####"), r"row 2 \(line 3\)"),
        (CSV.replace("1.0,3.221,0.3", "n/a,n/a,n/a"), r"row 1 \(line 2\)"),
        (CSV.replace("1.0,3.221,0.3", "1.0,bad,bad"), r"row 1 \(line 2\)"),
        ("name,x,y,error\na,,,\nb,2,4.9,0.2\n", r"row 1 \(line 2\)"),
        (CSV.replace("1.0,", ""), "Line 2 has 2 fields"),
        (CSV.replace("6.889", "inf"), r"row 3 \(line 4\)"),
        (CSV.replace("4.927", '"4,927"'), "row 2 .*thousands"),
        (CSV.replace(",", ";").replace("0.", "0,"), "row 1 .*thousands"),
        (CSV.replace("0.2", '"0.2'), "unexpected end"),
        (CSV.replace("0.2", "-0.2"), "row 2 is negative"),
        (CSV.replace("error", "errors"), "Did you mean 'errors'"),
        (CSV.partition("\n")[2], "No header names 'x'"),
    ],
)
def test_bad_data_are_named_and_no_row_is_dropped(write, content, message):
    with pytest.raises(ValueError, match=f"line.csv: .*{message}"):
        starter(write(content))


def test_text_numbered_columns_and_packed_files(write):
    table = read_table(write(gzip.compress(b"id,v\n007,1.5D+2\n008,0.1-099\n"), "a.csv.gz"))
    assert table.text("ID") == ["007", "008"] and list(table["v"]) == [150, 1e-100]
    assert list(read_table(write(bz2.compress(b"1 2\n3 4\n"), "b.bz2"))[1]) == [2, 4]
    with pytest.raises(ValueError, match=r"cut\.gz: "):
        read_table(write(gzip.compress(CSV.encode())[:-12], "cut.gz"))


@settings(max_examples=40, derandomize=True)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from([",", ", ", ";", "\t", " ", "|"]),
    st.sampled_from(["", "a{}b\n", "# a{}b\n", "A title in words\n\na{}b\n"]),
)
def test_any_numbers_come_back(tmp_path_factory, rows, separator, top):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    path.write_text(top.format(separator) + "\n".join(separator.join(map(repr, row)) for row in rows))
    table = read_table(path)
    assert list(zip(table[0], table[1], strict=True)) == rows and table.names == ["a", "b"] * bool(top)


def test_the_count_tells_commas_between_numbers_from_decimal_commas(write):
    assert read_matrix(write("1,0\n0,1\n"), 2).tolist() == [[1, 0], [0, 1]]
    assert read_matrix(write("1,5\n0,1\n0,1\n2\n"), 2).tolist() == [[1.5, 0.1], [0.1, 2]]


def test_a_matrix_that_ends_inside_a_number_is_refused(write):
    with pytest.raises(ValueError, match="ends inside its last number"):
        read_matrix(write("1.5e-02 1.0e-03\n1.0e-03 2.5e-0"), 2)


def test_a_table_of_numbers_keeps_its_spelling_and_reserves_little_memory(tmp_path):
    path = tmp_path / "numbers.csv"
    path.write_text("id,v\n007,1.50\n008,NaN\n")
    tracemalloc.start()
    table = read_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24 and list(table["id"]) == [7, 8] and table.text("id") == ["007", "008"]
    with pytest.raises(ValueError, match="not 'NaN'"):
        table["v"]
