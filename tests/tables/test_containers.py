"""Workbooks, XML feeds and partitioned folders."""

import datetime

import duckdb
import pytest
import xlsxwriter

from streamrep import InputError
from streamrep.tables import TableOptions, read_attributes, read_exports, read_history

HEADER = ["user", "item", "rating"]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(
            path := tmp_path / "book.xlsx", {"default_date_format": "d/m/yy h:mm"}
        ) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
        return path

    return workbook


def test_a_workbooks_cells_are_what_the_spreadsheet_shows(workbook):
    day = datetime.datetime(2024, 2, 1)
    rows = [
        [],
        ["Ratings, May"],
        [*HEADER, "time"],
        [17, "007", 1.234, day],
        [],
        [" u ", 'a,"b"\nc', 2, day.replace(hour=9)],
    ]
    history = read_history(workbook(Sheet1=rows, Empty=[]))
    assert (history.users, history.items) == (["u", "17"], ["007", 'a,"b"\nc'])
    assert (history.reward.tolist(), history.time.tolist()) == ([1.234, 2], [1_706_745_600, 1_706_778_000])
    with pytest.raises(InputError, match="sheet 'Sheet1', row 7, column 'rating': 'good' is not"):
        read_history(workbook(Sheet1=[*rows, [1, 1, "good", day]]))
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_history(workbook(Sheet1=[HEADER, [70104911533563857, 1, 1]]))


def test_sheets_are_told_by_name_or_header_and_a_series_is_one_table(workbook):
    one, two = [HEADER, ["u", "a", 1]], [HEADER, ["v", "b", 1]]
    path = workbook(Notes=[["About this file"]], Sheet2=one, Products=[["id", "price"], ["a", 2]])
    assert [x.found for x in read_exports(path, None, path, TableOptions()).matches] == [1]
    assert read_history(workbook(Year2010=one, Year2011=two)).users == ["u", "v"]
    path = workbook(Sold=one, Returned=two)
    with pytest.raises(InputError, match=r"'Sold' and 'Returned' could each be the table.*book\.xlsx#Sold"):
        read_history(path)
    assert read_history(f"{path}#returned").users == ["v"]
    with pytest.raises(InputError, match="has no sheet 'x'; it has 'Sold', 'Returned'"):
        read_history(f"{path}#x")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "user,item\n", "cannot read .* as a workbook"),
        ("a.zip", "PK", "unpack it"),
        ("a.xml", "<rss><channel><item>", "cannot read .* as XML"),
        ("a.xml", "<products><product/></products>", "is XML, but not an RSS or Atom feed"),
        ("a.txt", '<?xml version="1.0"?>\n<rss/>', "holds XML, so its name must end in .xml"),
        ("events", '{"item": 1}\n', "holds JSON"),
    ],
)
def test_another_format_is_named(name, content, message, write):
    with pytest.raises(InputError, match=message):
        read_attributes(write(content, name))


@pytest.mark.parametrize(
    "feed",
    [
        "<rss {}><channel><title>Shop</title><item>{}</item></channel></rss>",
        '<feed xmlns="http://www.w3.org/2005/Atom" {}><entry><id>tag:1</id>{}</entry></feed>',
    ],
)
def test_a_merchant_feed_in_xml(feed, write):
    entry = (
        "<g:id>007</g:id><title>Cap &amp; pin</title><g:price>8.00 USD</g:price>"
        "<g:color>red</g:color><g:color>tan</g:color><g:shipping><g:country>US</g:country></g:shipping>"
    )
    row = {"title": "Cap & pin", "price": 8, "color": ("red", "tan"), "shipping.country": "US"}
    path = write(feed.format('xmlns:g="http://base.google.com/ns/1.0"', entry), "feed.xml")
    assert read_attributes(path) == (["007"], [row])


def test_only_partitions_below_the_folder_are_columns(tmp_path):
    folder = tmp_path / "kind=x" / "shelf=9" / "items"
    for item, partitions in enumerate(["day=3/land=C%C3%B4te", "day=10/land=__HIVE_DEFAULT_PARTITION__"]):
        (folder / partitions).mkdir(parents=True)
        duckdb.sql(f"SELECT {item} AS id, 'tea' AS kind").write_parquet(
            str(folder / partitions / "0.parquet")
        )
    rows = [{"kind": "tea", "day": 3, "land": "Côte"}, {"kind": "tea", "day": 10}]
    assert read_attributes(folder) == ([0, 1], rows)


def test_a_row_that_is_nested_without_end_is_refused(write):
    for depth, message in ((5_000, "nested too deeply"), (50_000, "more than 20,000 objects and lists")):
        with pytest.raises(InputError, match=message):
            read_attributes(write('{"id":1,"x":' + "[" * depth + "]" * depth + "}", "a.jsonl"))
