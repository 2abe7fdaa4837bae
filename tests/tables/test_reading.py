from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from support import CELL, saved, uniform_subnet

from archfront import InputError
from archfront.common import files
from archfront.tables import published
from archfront.tables.points import read_points
from archfront.tables.writer import csv_text

CLEAN = "cost,error\n1.5,20\n2.25,10\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "cost;error\n1,5;20\n2,25;10\n",
        'cost,error\n"1,5",20\n"2,25",10\n',
        CLEAN.replace(",", "\t"),
        "COST, Error\n\n1.5, 20\n,\n2.25, 10\n\n",
        "Results of Tuesday,\n\n" + CLEAN,
        ",cost,error\n0,1.5,20\n1,2.25,10\n",
        "name,cost,error,\na,1.5,20,\nb,2.25,10,\n",
    ],
)
def test_common_table_formats_are_read(text):
    assert read_points(saved("t.csv", text), [], ["error"]).costs.tolist() == [[1.5, -20], [2.25, -10]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,1,9\nb,5,5\n", "no header"),
        ("a;b\n5;1,200\n4;950\n", "ambiguous"),
        ("a,b\n1,NaN\n2,NaN\n", "column 'b'"),
        ("a,b\ninf,inf\n", "no point"),
        ("a,b\n1,2\n3,nan\n", r"line 3 \(row 2\), column 'b'.*NaN"),
        ("a,b\n1,2\n3,4 ms\n", "column 'b': '4 ms' is not a number"),
        ("a,b\n1,2\n3,1e999\n", "column 'b'.*too large"),
        ('a,b\n"1,234",2\n3,4\n', "ambiguous"),
        ("a;b\n1,5;2.5\n3;4\n", "ambiguous"),
        ("a,b\n1,2\n3,4\n3,4,5\n", "line 4: 3 cells"),
        (",".join(f"c{n}" for n in range(65)) + "\n" + "1," * 64 + "1", "limit is 64"),
    ],
    ids=range(14),
)
def test_table_errors_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_points(saved("t.csv", text), [], [])


def test_other_encodings_and_huge_files_are_refused():
    Path("t.csv").write_bytes(CLEAN.encode("utf-16"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_points(Path("t.csv"), [], [])
    with Path("t.csv").open("wb") as file:
        file.truncate(100 * files.MAX_TEXT_BYTES)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_points(Path("t.csv"), [], [])


def test_written_numbers_are_read_back_exactly():
    values = np.random.default_rng(0).standard_normal((200, 3)) * 10.0 ** np.arange(-100, 100)[:, None]
    assert (
        read_points(saved("t.csv", csv_text(dict(zip("abc", values.T, strict=True)))), [], []).costs == values
    ).all()


def test_mangled_tables_never_crash():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        letters = list(CLEAN)
        for place in rng.integers(len(letters), size=3):
            letters[place] = rng.choice([*',;"\n\t\0 -e.x', ""])
        try:
            assert np.isfinite(read_points(saved("t.csv", "".join(letters)), [], []).costs).all()
        except InputError:
            refused += 1
    assert refused > 100


def test_spreadsheet_formulas_are_escaped():
    assert csv_text({"=A1": ["@SUM(1)", "-1+2", "-1.5", "a,b"]}) == "'=A1\n'@SUM(1)\n'-1+2\n-1.5\n\"a,b\"\n"


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n\n{0}\n",
        "Mine\narch\n{0}\n{0}",
        "0,{0}\n1,{0}",
        'My cells\nid;Arch;x\n1;"{0}";1,5\n2;{0};2',
        '"{0}",91.2\n"{0}",90',
    ],
)
def test_score_keeps_order_and_repeats(cli, text):
    assert cli("score --objectives macs", saved("a.csv", text.format(CELL))).table.arch.tolist() == [CELL, CELL]


def test_a_bad_architecture_gives_file_line_and_field(cli):
    message = cli("score", saved("a.txt", f"{uniform_subnet()}\n\n{uniform_subnet(e=5)}"), status=2).err
    assert "a.txt, line 3" in message
    assert "e[0] is 5" in message


def test_a_published_table_is_downloaded_once_and_checked(data, monkeypatch, tmp_path):
    table = published.PUBLISHED["ofa-ga"]
    served = tmp_path / table.origin / Path(table.file).name
    served.parent.mkdir(parents=True)
    monkeypatch.delenv("ARCHFRONT_DATA")
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(published, "HOST", f"http://127.0.0.1:{server.server_port}")
        served.write_text("something else")
        with pytest.raises(InputError, match="SHA256"):
            published.table_path("ofa-ga")
        served.write_bytes((data / table.file).read_bytes())
        published.table_path("ofa-ga")
        server.shutdown()
    assert published.table_path("ofa-ga").read_bytes() == served.read_bytes()
