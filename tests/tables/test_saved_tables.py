"""Tables as spreadsheets, papers and optimisers leave them."""

import numpy as np
import pandas as pd
import pytest
from support import CELL, saved

from archfront import InputError
from archfront.common.messages import collected_notices
from archfront.deploy.devices.kit import read_timings
from archfront.spaces.nb201 import Nb201
from archfront.tables.architectures import read_architectures
from archfront.tables.points import read_points

POINTS = [[820, 61], [1400, 33], [3000, 12]]
BODY = "820,61\n1400,33\n3000,12\n"
NAMED = "net,size,time\na,820,61\nb,1400,33\nc,3000,12\n"


def costs(text):
    return read_points(saved("t.csv", text)).costs.tolist()


def column(*cells, separator=","):
    rows = (f'"{cell}"{separator}{number}' for number, cell in enumerate(cells))
    return [row[0] for row in costs("\n".join([f"a{separator}b", *rows]))]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"Results, March\nsize,time\n{BODY}", "line 2 is taken as the header"),
        (f"Results, 2024\nsize,time\n{BODY}", "line 2 is taken as the header"),
        (f"One, two, three, four\nsize,time\n{BODY}", ""),
        ("By size, then time\nSecond try, final\nsize;time\n820,0;61\n1400,0;33\n3000,0;12", ""),
        (f"# size,time\n{BODY}", ""),
        (f"size,time\n# first, the small one\n{BODY}", ""),
        (f"size,time\n(kB),(ms)\n{BODY}", ""),
        (f"size,time\ninf,inf\n{BODY}", "line 2 (row 1), column 'size': 'inf' marks a failed trial"),
        (f"size,time\n{BODY}5,-Infinity\nnan,nan", "as are 1 more"),
        (f"{NAMED}Min,820,12\nMax,3000,61\nMean ± std,1740 ± 920,35 ± 20", "'Min' sums up"),
        (f"{NAMED}Best:,820.0,12.04", "'Best:' sums up"),
        (f"size,time\n{BODY}Total,106\nSource: the lab", "line 6 is a note"),
        (NAMED.replace("c,", "Subtotal,2220,94\nc,"), "'Subtotal' sums up"),
        (NAMED.replace("c,", "max,"), "'max' is taken as a point"),
        ("pool,size,time\navg,820,61\nmax,1400,33\navg,3000,12", ""),
        ('size,time,note\n820,61,"two\nlines, here"\n1400,33,5" wide\n3000,12,', ""),
        ("size,time,note\n820,61,3 warm runs\n1400,33,5 warm runs\n3000,12,", "despite '3 warm runs'"),
        ("day,size,time\n01.02.2024,820,61\n02.02.2024,1400,33\n03.02.2024,3000,12", ""),
        (BODY.replace(",", " "), "column_1 to column_2"),
        (BODY.replace(",", "\t").replace("\n", "\t\n"), "column_1 to column_2"),
        (BODY.replace(",", ".0,"), "column_1 to column_2"),
        ("# a, b; c\n8.2e2  61 # first\n1400\t33\n\n# next\n3000 12", "2 sets"),
        (NAMED.replace(",", "  "), ""),
    ],
)
def test_titles_footers_and_failed_rows_do_not_change_the_points(text, said):
    with collected_notices() as notices:
        assert costs(text) == POINTS
    assert said in "\n".join(notices)


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["820.5", "1,014.45", "2,300"], ",", [820.5, 1014.45, 2300]),
        (["820", "1,400"], ",", [820, 1400]),
        (["820,5", "1.014,45", "2.300"], ";", [820.5, 1014.45, 2300]),
        (["820", "1.400", "1.400.000"], ";", [820, 1400, 1.4e6]),
        (["1 400", "2\u202f500,5", "3'000"], ";", [1400, 2500.5, 3000]),
        (["1.125", "2.250", "3"], ",", [1.125, 2.25, 3]),
        (["1,125", "2,250"], ";", [1.125, 2.25]),
        (["1.125", "820", "0.5"], ",", [1.125, 820, 0.5]),
        (["700 µs", "2.5ms", "0.1 s"], ",", [0.7, 2.5, 100]),
        (["700 us", "20 us"], ",", [700, 20]),
        (["820", "1.1k", "5.3 M"], ",", [820, 1100, 5.3e6]),
        (["512 KiB", "1 MB"], ",", [2**19, 1e6]),
        (["8.5 ± 0.2", "7.5+/-0.1", "6.5 (0.3)", "−1"], ",", [8.5, 7.5, 6.5, -1]),
        (["8,5% ± 0,2%", "7,5 ± 0,1 %"], ";", [8.5, 7.5]),
    ],
)
def test_number_formats(cells, separator, values):
    assert column(*cells, separator=separator) == values


def test_a_lone_column_has_decimal_commas():
    assert costs("Run 3, final\ntime\n1,5\n2\n3,25\n") == [[1.5], [2], [3.25]]


def test_numpys_commented_header_names_the_columns():
    np.savetxt("t.txt", POINTS, header="size time")
    assert read_points("t.txt", ["time"]).costs.tolist() == [[61], [33], [12]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n820,1\n1.400,2", "line 3.*'1.400' is ambiguous"),
        ("a,b\n82,1\n1.400,2", "'1.400' is ambiguous"),
        ("a\tb\n820\t1.5\n1.400\t2", "'1.400' is ambiguous"),
        ("a;b\n2.345;1\n1.456;2", "'2.345' is ambiguous"),
        ("a\n820\n1,400", "'1,400' is ambiguous"),
        ("a,b\n3 ms,1\n4 MB,2", "'4 MB' is not a number of the same kind"),
        ("a,b\n$3,1\n$4,2", r"'\$3' is not a number"),
        ("a,b\n1,x\n2,3\n4,5", "line 2.*'x' is not a number"),
        ("n,a\nx,OOM\ny,3\nz,5", "line 2.*'OOM' is not a number"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n', "line 3: a quote"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z"\n7,8,w', "line 2: a quote"),
        ('c,a,b\n"x,1,2\n"y",3,4\nz,5,6', "line 2: a quote"),
        ('a,b\n1,"2\n' + "3,4\n" * 40_000, "line 2.*quote"),
        ("a,b\n#DIV/0!,#REF!\n1,2\n3,4", "line 2.*is not a number"),
        ("1 2\n3 4 5", "line 2: 3 numbers"),
        ("0\t1\n820\t61", "no header"),
    ],
    ids=range(16),
)
def test_ambiguous_input_is_rejected(text, cause):
    with pytest.raises(InputError, match=cause):
        costs(text)


@pytest.mark.parametrize("read", [read_points, read_architectures])
def test_a_workbook_is_rejected_with_advice(read):
    with pytest.raises(InputError, match="as CSV"):
        read(saved("t.xlsx", "PK"))


def test_select_writes_the_rows_that_it_kept(cli):
    file = saved("t.csv", "net;size;time\nx;inf;inf\na;1.014,5;2 ms\nb;2.000;3 ms\nc;820;900 ms\nMin;820;2 ms")
    assert cli("select --keep 2", file).out == "net,size,time\na,1014.5,2 ms\nc,820,900 ms\n"


def test_timings_with_units_become_milliseconds():
    def timings(cell):
        return read_timings(read_architectures(saved("t.csv", f"arch,latency\n{CELL},{cell}")), Nb201(), None)

    assert timings("700 µs").milliseconds.tolist() == [0.7]
    with pytest.raises(InputError, match="'30 fps' cannot be read in ms"):
        timings("30 fps")


def test_a_frames_numbers_are_never_reinterpreted():
    frame = pd.DataFrame(
        {"net": list("abcd"), "size": pd.array([950, np.inf, 1.234, 1.2], dtype=object), "top1": [70, 1, 80, 90]},
        index=[9, 8, 7, 6],
    )
    points = read_points(frame.astype({"top1": "Int64"}), [], ["top1"])
    assert points.costs.tolist() == [[950, -70], [1.234, -80], [1.2, -90]]
    assert points.rows.tolist() == [0, 2, 3]
    with pytest.raises(InputError, match=r"the frame, position 1, column 'b'.*NaN"):
        read_points(pd.DataFrame({"a": [1, 2], "b": [3, None]}))


def test_an_array_is_read_exactly():
    array = np.random.default_rng(0).standard_normal((50, 3)).astype(np.float32)
    points = read_points(array, [], ["column_3"])
    assert (points.costs == array * [1, 1, -1]).all()
    for bad in (array[0], array[:0], [["x"]]):
        with pytest.raises(InputError):
            read_points(bad)


def test_architectures_from_any_source():
    frames = pd.DataFrame({"n": [1], "arch": [CELL]}), pd.DataFrame({"n": [1], "cell": [CELL]})
    for source in (str(saved("a.txt", CELL)), iter([CELL]), np.array([CELL]), pd.Series([CELL]), *frames):
        assert Nb201().texts(read_architectures(source).genes(Nb201())) == [CELL]
