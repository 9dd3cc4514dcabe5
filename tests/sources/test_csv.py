import gzip

import numpy as np
import pytest

import daskseed

CLEAN = "size,cost,age\n1.5,20.25,3.5\n4.25,-5.5,6.5\n7.75,8.125,9.5\n0.5,1.5,2.5\n"
ROWS = [[1.5, 20.25, 3.5], [4.25, -5.5, 6.5], [7.75, 8.125, 9.5], [0.5, 1.5, 2.5]]
BODY = CLEAN.partition("\n")[2]
NAMED = "name,a,b\n" + "".join(f"k{i},{i % 7}.5,2.5\n" for i in range(10_000))
MANY = "a,b,c\n" + "1.5,2,3\n" * 30_000


@pytest.fixture
def read(tmp_path):
    def call(text, **options):
        (tmp_path / "T.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
        return daskseed.read(tmp_path / "T.CSV", **options)

    return call


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of separators or spaces": CLEAN.replace("6.5\n", "6.5\n,,\n   \n") + ",,\n",
    "title": "Survey of 2024\n\n" + CLEAN,
    "title with commas": "Sizes, costs, and ages, too\n" + CLEAN,
    "padded title": "Survey,,\n2024,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.split()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("6.5\n", "6.5\r"),
    "aligned with spaces": "# " + CLEAN.replace(",", "   "),
    "a title and a header from numpy.savetxt": "# run\n\n# " + CLEAN.replace(",", " "),
    "a title as wide as the table": "Sizes, costs, ages\n\n" + CLEAN,
    "signs and exponents": CLEAN.replace("1.5,20.25", "+1.5,2.025E1"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it(read, form):
    data = read(SAME[form])
    assert (data.columns, data.array.compute().tolist()) == (("size", "cost", "age"), ROWS)


def test_no_header_and_a_header_of_numbers(read):
    body = CLEAN.partition("\n")[2]
    assert read(body).array.compute().tolist() == ROWS
    assert read("0,1,2,3\n" + "0.5,1.5,2.5,9.5\n" * 2).shape == (2, 4)
    with pytest.raises(ValueError, match="could be a header or a row"):
        read("0,1,2\n" + body)


def test_a_row_of_separators_keeps_its_number_when_rows_are_skipped(read):
    data = read("Title,\n,\na,b\n1.5,2\n,\n\n3,4\n", missing="skip")
    assert daskseed.KMeans(2, init=[[1, 2], [3, 4]]).fit(data).labels_.compute().tolist() == [0, -1, 1]


def test_naming_a_header_of_numbers_settles_it(read):
    assert read("2019,2020\n" + "1.5,2.5\n" * 30, columns=["2019", "2020"]).shape == (30, 2)


REFUSED = {
    "years above fractions": ("2019,2020\n" + "1.5,2.5\n" * 30, "could be a header or a row"),
    "years above counts": ("2019,2020,2021\n" + "1,5,2\n3,4,4\n" * 15, "could be a header or a row"),
    "wavenumbers": ("900.5,900.0,899.5\n" + "0.1,0.5,0.2\n0.3,0.4,0.4\n" * 15, "could be a header or a row"),
    "a word": (CLEAN.replace("-5.5", "#DIV/0!"), "row 1, column 'cost' .* '#DIV/0!'"),
    "a late word": (MANY + '"4,x",5,6\n', "row 30000, column 'a' .* '4,x'"),
    "a short row": (CLEAN.replace(",6.5", ""), "row 1, column 'age' holds NaN"),
    "a long row": (CLEAN.replace("6.5", "6,5"), "more cells in the row '4.25'"),
    "a late long row": (MANY + "4,5,6,7\n", "line 30002: Expected 3 columns, got 4"),
    "one column with decimal commas": ("a\n1,5\n2,5\n", "more cells in the row '1', '5'"),
    "thousands or decimals": ("a;b\n1,234;2\n5,678;3\n", "'1,234' could mark decimals or thousands"),
    "thousands in German": ("a;b\n1.234;2\n987;3\n12.500;4\n", "'1.234' could mark decimals or thousands"),
    "an open quote": (NAMED.replace("k7,", '"Big Joe,'), "quote that is not closed"),
    "a late open quote": (NAMED.replace("k5000,", '"Big Joe,'), "quote that is not closed"),
    "a quote that a later one closes": (NAMED.replace("k5000,", '"Joe,').replace("k5009,", '"Sue",'), "not closed"),
    "an open quote in the last column": ("a,b,name\n" + "1.5,2,\n" * 2000 + '1,2,"x\n1.5,\n', "not closed"),
    "gaps above a word": ("1.5,,2.5\n4.5,?,1.5\n" + BODY * 5, r"row 1, column 'column1' .* '\?'"),
    "a word in the first row": ("1.5,n.d.,2.5\n" + BODY * 5, "could be a header or a row"),
    "a word below one name": ("x\nn.d.\n" + "1.5\n" * 9, "row 0, column 'x' .* 'n.d.'.*header="),
    "a counted array": ("".join(f"{i},{i + 1},{i + 2},{i + 3}\n" for i in range(0, 80, 4)), "could be a header"),
    "Latin-1": (CLEAN.replace("size", "größe").encode("latin-1"), "UTF-8"),
    "a name twice": (CLEAN.replace("age", "size"), "more than one column named 'size'"),
    "only a header": ("a,b\n", "empty"),
    "nothing": ("", "empty"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_file_that_cannot_be_trusted(read, form):
    text, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        read(text, id="name" if "name" in str(text[:9]) else None).array.compute()


@pytest.mark.parametrize(
    ("text", "options", "columns", "rows"),
    [
        ("2019,2020\n" + "1.5,2.5\n" * 30, {"header": True}, ("2019", "2020"), [[1.5, 2.5]] * 30),
        ("0,1\n1.5,2.5\n", {"header": False}, ("column0", "column1"), [[0, 1], [1.5, 2.5]]),
        ("0,1\n1.5,2.5\n", {"header": None}, ("column0", "column1"), [[0, 1], [1.5, 2.5]]),
        ("p,q\n\na,b\n1.5,2.5\n", {"header": 1}, ("a", "b"), [[1.5, 2.5]]),
        ("a;b\n1.234;2\n5.678;3\n", {"decimal": "."}, ("a", "b"), [[1.234, 2], [5.678, 3]]),
        ("a;b\n1.234;2\n0.678;3\n", {}, ("a", "b"), [[1.234, 2], [0.678, 3]]),
        ("a\n1,5\n2,5\n", {"sep": ";"}, ("a",), [[1.5], [2.5]]),
        ("a b c\n1.5  2\n3.5 4 5\n", {"sep": " ", "missing": "skip"}, ("a", "b", "c"), [[3.5, 4, 5]]),
        ("title,\n,\na,b\n1.5,2.5\n", {"header": 2}, ("a", "b"), [[1.5, 2.5]]),
        ("a\n1,5\n2,5\n", {"decimal": ","}, ("a",), [[1.5], [2.5]]),
        ('a, n, b\n1.5, "x, y", 2\n', {"columns": ["a", "b"]}, ("a", "b"), [[1.5, 2]]),
        ('a,n\n1.5,"Acme\n12, Main St"\n2.5,y\n', {"columns": "a"}, ("a",), [[1.5], [2.5]]),
        ("a\n-3.4028235e+38\n2.5\n", {"nodata": np.finfo("f4").min, "missing": "skip"}, ("a",), [[2.5]]),
        ("a:b\n1.5:2\n", {"sep": ":"}, ("a", "b"), [[1.5, 2]]),
        ("a;b\n1,234;2\n", {"decimal": ","}, ("a", "b"), [[1.234, 2]]),
        ("größe,b\n1.5,2\n".encode("cp1252"), {"encoding": "cp1252"}, ("größe", "b"), [[1.5, 2]]),
        ("größe\tb\r\n1.5\t2\r\n".encode("utf-16"), {"encoding": "utf-16"}, ("größe", "b"), [[1.5, 2]]),
        ("x\n1.5\n0.5\n1\n2\n1\n6\n", {}, ("x",), [[1.5], [0.5], [1], [2], [1], [6]]),
        ("Survey of 2024\nx\n1.5\n0.5\n", {}, ("x",), [[1.5], [0.5]]),
        ("1.5,,2.5\n" + BODY, {"missing": "skip"}, ("column0", "column1", "column2"), ROWS),
    ],
)
def test_each_guess_has_an_option(read, text, options, columns, rows):
    data = read(text, **options)
    assert (data.columns, data.array.compute().tolist()) == (columns, rows)


def test_a_line_of_numbers_is_not_dropped_in_silence(read, caplog):
    read(SAME["padded title"])
    assert "Line 2 of" in caplog.text


@pytest.mark.parametrize("damage", [lambda data: data.replace(b"6.5", b"9.5"), lambda data: data[:-30]])
def test_a_damaged_gzip_file(tmp_path, damage):
    (tmp_path / "t.csv.gz").write_bytes(damage(gzip.compress(CLEAN.encode(), compresslevel=0)))
    with pytest.raises(OSError, match="cannot read"):
        daskseed.read(tmp_path / "t.csv.gz")


def test_the_files_of_a_folder_may_be_empty_or_in_another_order(tmp_path):
    for name, text in {"0": "a,b\n", "1": "a,b\n1.5,2\n", "2": "", "3": "B;A\n4;3,5\n"}.items():
        (tmp_path / f"{name}.csv").write_text(text)
    assert daskseed.read(tmp_path).array.compute().tolist() == [[1.5, 2], [3.5, 4]]


@pytest.mark.parametrize("name", ["PAR1", "FEA1", "ARROW1"])
def test_a_name_like_a_formats_signature_is_a_name(read, name):
    assert read(CLEAN.replace("size", name)).columns == (name, "cost", "age")


@pytest.mark.parametrize("options", [{"weight": "pop"}, {"columns": ["x", "y"], "filters": [("pop", ">", 900)]}])
def test_a_mark_that_may_be_for_thousands_is_refused_in_any_column_of_numbers(read, options):
    with pytest.raises(ValueError, match="decimals or thousands"):
        read("x;y;pop\n5;2;1.200\n3;4;800\n7;1;950\n", **options)


def test_columns_by_position_do_not_make_a_header_of_the_first_row(read):
    rows = read("1,5.5,3.5\n2,6.1,2.2\n0,4.0,9.1\n", columns=[0, 1]).array.compute()
    assert rows.tolist() == [[1, 5.5], [2, 6.1], [0, 4]]


@pytest.mark.parametrize("header", ["a,,c\n", "Title\na,,c\n", "Title,,\n2022,2023,2024\n", "Sales,by year\n1,2,3\n"])
def test_a_header_that_is_asked_for_takes_no_row(read, header):
    np.testing.assert_array_equal(read(header + BODY, header=True).array, ROWS)


def test_a_point_far_down_between_semicolons_must_show_what_it_marks(read):
    head = "a;b\n" + "800;2\n" * 2000
    with pytest.raises(ValueError, match=r"'1\.200' could mark decimals or thousands"):
        read(head + "1.200;.\n", nodata=".")
    assert read(head + "1.200;3.5\n").array[-1].compute().tolist() == [1.2, 3.5]


def test_a_filter_finds_words_in_a_column_that_starts_empty(read):
    data = read("x,tag\n" + "1.5,\n" * 2000 + "2.5,vip\n", columns=["x"], filters=[("tag", "==", "vip")])
    assert data.array.compute().tolist() == [[2.5]]


def test_a_line_of_years_below_one_with_a_blank_name_may_be_the_header(read):
    with pytest.raises(ValueError, match="header=0 or header=1"):
        read("Report,,May\n2019,2020,2021\n" + BODY, header=True)
