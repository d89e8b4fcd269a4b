import gzip

import pytest
from pydantic import ValidationError

from goldseam.codes.errors import LoadError
from goldseam.codes.registry import Code
from goldseam.config.read_options import ReadOptions
from goldseam.formats.csv.records import MAX_RECORD_LENGTH

HEADER = ("id", "name", "amount")
ROWS = [("1", "Zoë", "1.5"), ("2", "Bo", None)]
CLEAN = "id,name,amount\n1,Zoë,1.5\n2,Bo,\n"
# Long enough to put what follows beyond the lines that are sampled.
MANY = "".join(f"{number},x\n" for number in range(300))


def refusal(landing, content, **read):
    with pytest.raises(LoadError) as caught:
        landing.csv(content, **read)
    assert caught.value.code == Code.RAW_UNREADABLE
    assert "t.csv" in caught.value.message
    return caught.value.message


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN + "\n\n",
        CLEAN + ",,\n  \n\x1a",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "sep=:\n" + CLEAN.replace(",", ":"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("amount", "amount,"),
        "id,name,amount\n1,Zoë,1.5,\n2,Bo,,\n",
        '"id","name","amount"\n"1","Zoë","1.5"\n"2", "Bo" ,\n',
        *(CLEAN.encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        gzip.compress(CLEAN.encode(), mtime=0),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
        gzip.compress(CLEAN[:20].encode(), mtime=0) + gzip.compress(CLEAN[20:].encode(), mtime=0),
    ],
)
def test_usual_forms_give_the_same_rows_on_the_fast_path(landing, content):
    table = landing.csv(content)
    assert (table.header, table.rows, table.numbers, table.fast, table.notes) == (HEADER, ROWS, [1, 2], True, "")


@pytest.mark.parametrize(
    "content",
    [
        "id,name,amount\r\n1,Zoë,1.5\n2,Bo,\r",
        "id,name,amount\r1,Zoë,1.5\n2,Bo,\n",
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n2", '\n,,\n \n"","",""\n\n2'),
    ],
)
def test_mixed_line_ends_and_blank_rows_give_the_same_rows(landing, content):
    table = landing.csv(content)
    assert (table.header, table.rows, table.numbers) == (HEADER, ROWS, [1, 2])


@pytest.mark.parametrize(
    "titles",
    [
        "Report\n",
        "Sales report,,\n,,\n",
        "Sales report, March 2026\n",
        '"Best" sellers; all regions\n\n',
        "# exported 2026-03-04\n",
        "Account:,12345\nPeriod:,March\n\n",
        "Report,Orders,\nExported,2026-03-04,\n,,\n",
        "Report,Orders\nAuthor,Finance\nUnit,EUR\n\n",
    ],
)
def test_title_rows_are_passed_over_with_a_note(landing, titles):
    table = landing.csv(titles + CLEAN)
    assert (table.header, table.rows) == (HEADER, ROWS)
    assert f"header on line {titles.count(chr(10)) + 1}" in table.notes


def test_a_contract_shows_where_the_header_is(landing):
    table = landing.csv("Who,Where\nname,city\nAnn,Rome\n", contract={"columns": {"name": "string", "city": "string"}})
    assert (table.header, table.rows) == (("name", "city"), [("Ann", "Rome")])


@pytest.mark.parametrize(
    ("content", "header", "rows"),
    [
        ("id,qty\n1,5,x\n2,6,x\n", ("id", "qty"), ["1,5,x", "2,6,x"]),
        ("name,city\nAnn,Rome,x\nBo,Oslo,y\n", ("name", "city"), ["Ann,Rome,x", "Bo,Oslo,y"]),
        ("id,qty\na,none,x\nb,5,y\nc,6,z\n", ("id", "qty"), ["a,none,x", "b,5,y", "c,6,z"]),
        ("full name\nSmith, Jo\nDoe, Al\n", ("full name",), ["Smith, Jo", "Doe, Al"]),
        (",name\nx,Ann\ny,Bo\n", ("", "name"), [("x", "Ann"), ("y", "Bo")]),
        ("id,my tags\n1,a;b\n2,c;d\n", ("id", "my tags"), [("1", "a;b"), ("2", "c;d")]),
        ("name;price, net\na;1,5\nb;2,5\n", ("name", "price, net"), [("a", "1,5"), ("b", "2,5")]),
        ("amount\n12,5\n\n7\n", ("amount",), [("12,5",), ("7",)]),
        (" id , id ,\n1,2,3\n", (" id ", " id ", ""), [("1", "2", "3")]),
        ('"unit\nprice",b\r\n1,2\r\n', ("unit\nprice", "b"), [("1", "2")]),
        ('size",b\n1,2\n', ('size"', "b"), [("1", "2")]),
        ("name\nAnn\nx,y,z\n", ("name",), [("Ann",), "x,y,z"]),
        ("tags\na|b|c\nd|e|f\n", ("tags",), [("a|b|c",), ("d|e|f",)]),
        ("a,b\n", ("a", "b"), []),
    ],
)
def test_the_first_row_stays_the_header_and_no_row_is_lost(landing, content, header, rows):
    table = landing.csv(content)
    assert (table.header, table.rows) == (header, rows)


@pytest.mark.parametrize("before", ["", MANY])
@pytest.mark.parametrize(
    ("lines", "rows"),
    [
        ('1,12"\n2,small\n3,14"\n4,big', [("1", '12"'), ("2", "small"), ("3", '14"'), ("4", "big")]),
        ('1,""\n2,', [("1", ""), ("2", None)]),
        (" 007 ,NULL\n\\N,#x\n\0,\t", [(" 007 ", "NULL"), ("\\N", "#x"), ("\0", "\t")]),
        ('1,"a\r\n""b"",\nc"', [("1", 'a\r\n"b",\nc')]),
        ('1,"a" "b"', [("1", '"a" "b"')]),
        ('1,"Best" seller\n2,"a "b" c"', [("1", '"Best" seller'), ("2", '"a "b" c"')]),
        ('1\n2,"b\nc",d\n3,e', ["1", '2,"b\nc",d', ("3", "e")]),
        ("1,a\nSmith, Jo,", [("1", "a"), "Smith, Jo,"]),
        ('1,""\nSmith, Jo,', [("1", ""), "Smith, Jo,"]),
        ("1,a\n,\n \n2,b", [("1", "a"), ("2", "b")]),
    ],
)
def test_values_land_as_sent_and_malformed_rows_whole(landing, before, lines, rows):
    table = landing.csv(f"id,size\n{before}{lines}\n")
    assert table.rows[before.count("\n") :] == rows
    assert table.numbers == list(range(1, len(table.rows) + 1))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_rows_and_lines_are_counted_through_a_large_irregular_file(landing, end):
    plain, quoted = f"1,{'x' * 97}{end}" * 8_000, f'2,"{("y" * 48 + end) * 3}"{end}' * 4_000
    content = f"a,b{end}{plain}short{end}{quoted},{end}{plain}"
    table = landing.csv(content)
    ones, twos = [("1", "x" * 97)] * 8_000, [("2", ("y" * 48 + end) * 3)] * 4_000
    assert table.rows == [*ones, "short", *twos, *ones]
    assert table.numbers == list(range(1, 20_002))
    assert "line 32,004 " in refusal(landing, content + '3,"open')


def test_an_empty_field_that_ends_the_file_is_null(landing):
    assert landing.csv('a,b\n"x""",').rows == [('x"', None)]


def test_a_space_after_a_lone_return_is_kept(landing):
    assert landing.csv("a,b\r\n1,2\r x,3\r\n").rows == [("1", "2"), (" x", "3")]


def test_empty_strings_beside_nulls_stay_on_the_fast_path(landing):
    assert landing.csv('a,b,c\n1,"",\n2," ",x\n').fast


def test_an_unnamed_last_column_is_kept_if_any_row_fills_it(landing):
    padded = "a,b,\n" + MANY.replace("\n", ",\n")
    assert landing.csv(padded).header == ("a", "b")
    assert landing.csv(padded + "1,2,3\n").rows[-1] == ("1", "2", "3")


def test_a_value_after_the_trailing_delimiter_is_malformed(landing):
    assert landing.csv("a,b\n" + MANY.replace("\n", ",\n") + "1,2,3\n").rows[-2:] == [("299", "x"), "1,2,3"]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('id,n\n1,"open\n2,b\n3,c\n', 2),
        ('id,n\n1,"open\n2,"b"\n', 2),
        (f'id,n\n{MANY}1,"open', 302),
        ('id,"n\n1,2\n', 1),
        ('Title row\n\nid,n\n1,2\n"a\nb","c\n', 6),
    ],
)
def test_an_unclosed_quote_is_refused_with_its_line(landing, content, line):
    assert f"line {line} " in refusal(landing, content)


@pytest.mark.parametrize(
    ("encoding", "value"),
    [
        ("cp1252", "€5"),
        ("cp1252", "café"),
        ("cp1252", "Müller Größe à 5°"),
        ("cp1252", "Søren María François Crème Jürgen"),
        ("cp1252", "“it\u2019s” £5 m²"),
        ("cp1250", "Číslo účtu Částka příjemce " * 10),
        ("cp1251", "Привет мир, это Москва и Петербург"),
        ("cp932", "東京都の山田太郎です。こんにちは"),
    ],
)
def test_a_guessed_encoding_is_named_in_a_note(landing, encoding, value):
    table = landing.csv(f"id;name\n1;{value}\n".encode(encoding))
    assert table.rows == [("1", value)]
    assert f"encoding: {encoding}" in table.notes


@pytest.mark.parametrize(
    ("encoding", "value"),
    [
        ("cp1250", "Łódź Wrocław Częstochowa"),
        ("cp1254", "İstanbul Şişli Muğla Çankırı"),
        ("mac-roman", "café Müller Köln"),
    ],
)
def test_a_code_page_that_cannot_be_guessed_is_read_as_declared(landing, encoding, value):
    assert landing.csv(f"id;name\n1;{value}\n".encode(encoding), encoding=encoding).rows == [("1", value)]


def test_a_windows_byte_50_mb_into_the_file_is_decoded(landing):
    landing.put("t.csv", b"id,text\n" + (b"1," + b"x" * 997 + b"\n") * 50_000 + b"2,\x805\n")
    extract = landing.extract("t.csv")
    query = f"SELECT c1, _row_number FROM {landing.engine.scan(extract.parts[0].scan)} WHERE c0 = '2'"
    assert landing.engine.rows(query) == [("€5", 50_001)]
    assert "cp1252" in str(extract.notes[0])


def test_a_declared_encoding_is_obeyed_unless_the_file_is_marked(landing):
    assert landing.csv("a\nř\n".encode("cp1250"), encoding="windows-1250").rows == [("ř",)]
    assert landing.csv("a\nř\n".encode("utf-8-sig"), encoding="cp1250").rows == [("ř",)]
    assert landing.csv("a\nř\n".encode("utf-16-be"), encoding="UTF-16").rows == [("ř",)]
    assert "line 3 " in refusal(landing, b"a\nb\n\xe9\n", encoding="utf8")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-8] + bytes(8), "damaged gzip"),
        (b"<!DOCTYPE html>\n<html><body>502 Bad Gateway</body></html>", "web page"),
        (b'{"error": "denied", "code": 403}', "JSON"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        (bytes(range(256)) * 4, "binary"),
        (bytes(1000), "binary"),
        ("a\né\n".encode() + b"\xe9\n", "line 3 that are not utf-8"),
        (CLEAN.encode("utf-16")[:-1], "not utf-16"),
        (b"a," * 10_001 + b"\n", "columns, which is the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_whole_csv_file_is_refused_by_its_cause(landing, content, cause):
    assert cause in refusal(landing, content)


def test_a_long_record_lands_and_one_past_the_limit_is_refused(landing):
    assert len(landing.csv("a,b\n1," + "x" * 3_000_000 + "\n2,y\n").rows[0][1]) == 3_000_000
    assert "16 MB" in refusal(landing, "a,b\n1," + "x" * MAX_RECORD_LENGTH + "\n")
    assert "line 2" in refusal(landing, 'a,b\n1,"' + ("x" * 9999 + "\n") * 1700)


@pytest.mark.parametrize("content", ["", "\ufeff", "\n \n", ",,\n", "sep=;\n"])
def test_a_blank_file_gives_no_part(landing, content):
    landing.put("t.csv", content)
    assert landing.extract("t.csv").parts == ()


def test_a_declared_header_line_and_footer(landing):
    table = landing.csv('a,"b,c\n\n' + CLEAN + '\nTotal,,1.5\n"Printed\n\n', header=3, skip_footer=2)
    assert (table.header, table.rows, table.fast) == (HEADER, ROWS, True)
    assert "2 footer lines" in table.notes
    assert landing.csv(CLEAN, skip_footer=9).rows == []
    assert "line 9" in refusal(landing, CLEAN, header=9)


def test_an_undeclared_footer_lands_and_a_total_is_pointed_out(landing):
    table = landing.csv(CLEAN + "Total,,1.5\n")
    assert table.rows == [*ROWS, ("Total", None, "1.5")]
    assert "skip_footer: 1" in table.notes
    assert landing.csv(CLEAN + "End of report\n").rows == [*ROWS, "End of report"]


def test_a_file_without_a_header_keeps_its_first_row(landing):
    rows = CLEAN.partition("\n")[2]
    assert (table := landing.csv(rows, header=False)).header == ("", "", "")
    assert table.rows == ROWS
    assert landing.csv("1,5;2,5\n3,5;4,5\n", header=False).rows == [("1,5", "2,5"), ("3,5", "4,5")]
    assert landing.csv('"a\nb",1\r\nc,2\r\n', header=False).rows == [("a\nb", "1"), ("c", "2")]
    assert "header: false" in landing.csv(rows).notes


@pytest.mark.parametrize("content", [CLEAN, CLEAN.partition("\n")[2], CLEAN.replace("\n", ",\n")])
def test_names_replace_a_header_but_never_a_row(landing, content):
    table = landing.csv(content, names=["x", "y", "z"])
    assert (table.header, table.rows) == (("x", "y", "z"), ROWS)


def test_names_must_be_as_many_as_the_columns(landing):
    with pytest.raises(LoadError, match=r"3 columns, but `read\.names` lists 2"):
        landing.csv(CLEAN, header=1, names=["x", "y"])


@pytest.mark.parametrize(
    ("declared", "delimiter"), [("tab", "\t"), ("\\t", "\t"), ("||", "||"), (" ", " "), ("§", "§")]
)
def test_a_declared_delimiter(landing, declared, delimiter):
    assert landing.csv(CLEAN.replace("Bo", '"Bo"').replace(",", delimiter), delimiter=declared).rows == ROWS


def test_a_tsv_file_keeps_its_commas(landing):
    assert landing.csv("a, b\tc\n1,5\t2\n", name="t.TSV").rows == [("1,5", "2")]


@pytest.mark.parametrize("options", [{"delimiter": ""}, {"delimiter": '"'}, {"encoding": "ansi1"}, {"encoding": "hex"}])
def test_unusable_read_options_are_config_errors(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)
