"""A file that cannot be read with certainty is refused, with its line, the cause and the fix."""

import gzip

import pytest

from runreg.layout.errors import InputError
from runreg.runner import evaluate
from runreg.runner.datafile import Columns, read_tasks

GOOD = '{"prompt": "q"}\n'
FAULTS = {
    "empty.csv": ("", "no rows"),
    "empty.json": ("[]", "no rows"),
    "empty-wrapped.json": ('{"data": []}', "no rows"),
    "header-only.csv": ("prompt,answer\n,\n", "no rows"),
    "two-prompts.csv": ("prompt,Question\na,b\n", "line 1: .*'prompt', 'Question'.*--prompt-column"),
    "two-answers.jsonl": (GOOD + '{"prompt": "q", "answer": 1, "target": 2}', "line 2: .*--answer-column"),
    "split-prompt.csv": ("instruction,input\na,b\n", "'instruction', 'input'.*--prompt-column"),
    "no-prompt.csv": ("Title\ntext;label\na;b\n", "line 2: .*'text', 'label'.*--prompt-column"),
    "value-like-a-name.csv": ("word,kind\nrun,verb\ninput,noun\nred,colour\n", "line 1: .*'word', 'kind'"),
    "no-prompt.json": ('{"data": [{"text": "a"}]}', "'text'.*--prompt-column"),
    "same-name.csv": ("prompt,note,note\na,b,c\n", "line 1: 2 columns are named 'note'"),
    "same-key.jsonl": (GOOD + '{"prompt": "a", "prompt": "b"}', "line 2: the key 'prompt' appears twice"),
    "two-headers.csv": ("Input,Expected\nquestion,answer\na,b\n", "line 2: this row and line 1 both look like"),
    "same-id.csv": ('id,prompt\n7,"a\nb"\n8,c\n7,d\n', "line 5: the id '7' is also on line 2"),
    "same-id.json": ('[\n{"id": 7, "prompt": "a"},\n{"id": "7", "prompt": "b"}]', r"line 3 \(item 2\).*line 2"),
    "bare-comma.csv": ("prompt,answer\na,b\nOne, two,3\n", "line 3: the row has 3 cells.*double quotes"),
    "bare-comma-hidden.csv": ("prompt,answer,note\na,b,\nOne, two,3,\n", "line 3: the row has 4 cells"),
    "bare-comma-first.csv": ("prompt,answer,note\nOne, two,3,\na,b,\n", "line 2: the row has 4 cells"),
    "bare-line-break.csv": ("prompt,answer\nOne\ntwo,3\n", "line 2: the row ends before the column 'answer'"),
    "unclosed.csv": ('prompt,answer\n"a,1\nb,2\n', "line 2: a quote opens here and is never closed"),
    "unclosed-header.csv": ('"prompt,answer\na,1\n', "line 1: a quote opens here"),
    "closed-later.csv": ('prompt,answer\n"a,1\n"b",2\n', "line 2: a quote opens here .* line 3"),
    "inner-quotes.csv": ('prompt,answer\n"Say "hi"",1\n', "line 2: a cell goes on after its closing quote"),
    "empty-prompt.csv": ("prompt,answer\n ,4\n", "line 2: the prompt .* is empty"),
    "workbook.csv": (b"PK\x03\x04\x14\x00", "spreadsheet workbook.*CSV UTF-8"),
    "old-workbook.csv": (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel workbook"),
    "packed-twice.jsonl.gz": (gzip.compress(gzip.compress(GOOD.encode())), "gzip twice"),
    "cut.jsonl.gz": (gzip.compress(GOOD.encode() * 99)[:-9], "damaged or cut short"),
    "cut.parquet": (b"PAR1\x15\x04", "cannot be read as Parquet"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "text.xlsx": ("prompt\nq\n", "cannot be read as an .xlsx workbook"),
    "short-row.csv": ("id,prompt,answer,topic\n1,q,a,t\n2,a,t\n", "line 3: .*3 of the 4 cells"),
    "short-options.csv": ("question,answer,A,B,C,D\nq,B,w,x,z\n", "line 2: .*5 of the 6 cells"),
    "no-header.csv": ("What is 2 + 2?,3,4,5,6,B\n", "--columns"),
    "option-gap.csv": ("question,choice1,choice2,choice4\nq,a,b,c\n", "lack the one before 'choice4'"),
    "index.jsonl": ('{"question": "q", "choices": ["a", "b"], "answer": 1}', "--answer-index 0.*--answer-index 1"),
    "labels.jsonl": ('{"question": "q", "choices": {"text": ["a", "b"], "label": ["A", "A"]}}', "each once"),
    "page.csv": ("<!DOCTYPE html>\n<html>", "HTML"),
    "fenced.csv": ("```csv\nprompt\na\n```\n", "code fence"),
    "binary.csv": (bytes(range(1, 9)) * 9, "looks binary.*--encoding utf-8"),
    "mixed.csv": ("prompt\ncafé\n".encode() + "café\n".encode("cp1252"), "line 3: .*--encoding"),
    "cut-utf-16.csv": ("prompt\nabc".encode("utf-16")[:-1], "line 2: the text is not valid utf-16"),
    "cut.jsonl": (GOOD * 2 + '{"prompt": "q', "line 3: not valid JSON.*cut short"),
    "comma.json": ('[\n{"prompt": "q"},\n]', "not valid JSON.*trailing comma"),
    "comment.jsonl": ("// tasks\n" + GOOD, "line 1: .*no comments"),
    "python.jsonl": ("{'prompt': 'q'}", "line 1: .*double quotes"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "deep-value.jsonl": ('{"prompt": "q", "x": ' + "[" * 200 + "]" * 200 + "}", "line 1: .*nested"),
    "strings.json": ('["a", "b"]', "not a JSON object"),
    "splits.json": (f'{{"train": [{GOOD}], "test": [{GOOD}]}}', "several arrays of tasks: 'train', 'test'"),
    "by-column.json": ('{"prompt": {"0": "a", "1": "b"}}', "its own row"),
    "messages.csv": ("messages\nhello\n", "line 2: 'messages' does not hold a list of messages"),
    "no-role.jsonl": ('{"messages": [{"from": "human", "value": "q"}]}', "messages with a role"),
    "bad-content.jsonl": ('{"messages": [{"role": "user", "content": {}}]}', "line 1: .*not a valid task"),
    "answered.jsonl": (
        '{"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]}',
        "ends with an assistant message",
    ),
    "choices.csv": ("prompt,choices\nq,a or b\n", "line 2: 'choices' is not a list of options"),
    "numpy-choices.csv": ("prompt,choices\nq,['a' 'b']\n", "line 2: 'choices' is not a list of options"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(tmp_path, name):
    content, message = FAULTS[name]
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message) as caught:
        list(read_tasks(path, Columns()))
    assert str(caught.value).startswith(str(path))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (Columns(prompt="text"), "--prompt-column 'text' .*'prompt', 'gold'"),
        (Columns(answer="glod"), "--answer-column 'glod' .*'prompt', 'gold'"),
        (Columns(id="key"), "--id-column 'key'"),
        (Columns(encoding="latin-99"), "--encoding 'latin-99' is not a known"),
        (Columns(encoding="ascii"), "line 2: the text is not valid ascii"),
        (Columns(delimiter="::"), "--delimiter '::'"),
    ],
)
def test_a_wrong_flag_is_named(tmp_path, columns, message):
    path = tmp_path / "tasks.csv"
    path.write_bytes("prompt,gold\né,4\n".encode())
    with pytest.raises(InputError, match=message):
        list(read_tasks(path, columns))


@pytest.mark.parametrize(("text", "encoding"), [("Столица", "cp1251"), ("首都", "gbk"), ("café", "mac_roman")])
def test_a_guess_of_windows_1252_is_named_once_and_the_flag_corrects_it(tmp_path, caplog, text, encoding):
    (path := tmp_path / "tasks.csv").write_bytes(f"prompt\n{text}\n".encode(encoding))
    assert [task.prompt for task in read_tasks(path, Columns(encoding=encoding))] == [text]
    assert caplog.messages == []
    for _ in range(2):
        list(read_tasks(path, Columns()))
    (warning,) = caplog.messages
    assert "read as Windows-1252" in warning
    assert "--encoding" in warning


def test_a_path_that_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        list(read_tasks(tmp_path / "absent.csv", Columns()))
    with pytest.raises(InputError, match="not a regular file"):
        list(read_tasks(tmp_path, Columns()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prompt,answer\na,1\nb,two\n", "line 3: the answer 'two' is not a number.*--scorer"),
        ("prompt,gold\na,1\n", "line 2: the answer is missing.*--answer-column"),
    ],
)
def test_an_answer_that_the_scorer_cannot_use_is_reported_with_its_line(tmp_path, content, message):
    path = tmp_path / "tasks.csv"
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        evaluate(path, model="baseline/careful", scorer="numeric", save=False)
