import pytest

import daskseed

CLEAN = "size,cost,age\n1.5,20.25,3.5\n4.25,-5.5,6.5\n7.75,8.125,9.5\n0.5,1.5,2.5\n"
ROWS = [[1.5, 20.25, 3.5], [4.25, -5.5, 6.5], [7.75, 8.125, 9.5], [0.5, 1.5, 2.5]]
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
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it(read, form):
    data = read(SAME[form])
    assert (data.columns, data.array.compute().tolist()) == (("size", "cost", "age"), ROWS)


def test_no_header_and_a_header_of_numbers(read):
    body = CLEAN.partition("\n")[2]
    for text in (body, "0,1,2\n" + body):
        assert read(text).array.compute().tolist() == ROWS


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
    "a late long row": (MANY + "4,5,6,7\n", "line 30002: .*Columns: 3 Found: 4"),
    "one column with decimal commas": ("a\n1,5\n2,5\n", "more cells in the row '1', '5'"),
    "thousands or decimals": ("a;b\n1,234;2\n5,678;3\n", "'1,234' could mark decimals or thousands"),
    "totals": ("a,b\n" + "1.5,2\n" * 5 + "7.5,10\n", "last row .* holds the totals"),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 1), "mixed line ends"),
    "Latin-1": (CLEAN.replace("size", "größe").encode("latin-1"), "UTF-8"),
    "a name twice": (CLEAN.replace("age", "size"), "more than one column named 'size'"),
    "only a header": ("a,b\n", "empty"),
    "nothing": ("", "empty"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_file_that_cannot_be_trusted(read, form):
    text, message = REFUSED[form]
    with pytest.raises(ValueError, match=message):
        read(text).array.compute()
