import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpudm.data import Source, load
from gpudm.errors import InputError

TRAINING = "id,x,y,shop,day,label\n01,1,2,007,2024-01-31,a\n02,3,4,7,2023-12-01,b\n"


def read(folder, text=TRAINING, test=None, group=None, time=None, **keys):
    (folder / "train.csv").write_text(text)
    if test is not None:
        (folder / "test.csv").write_text(test)
        keys["test"] = str(folder / "test.csv")
    return load(Source(path=str(folder / "train.csv"), id="id", target="label", **keys), group, time)


def test_group_and_time_are_no_features(tmp_path):
    dataset = read(tmp_path, group="shop", time="day")
    assert dataset.feature_names == ["x", "y"]
    assert dataset.groups.tolist() == ["007", "007"]
    assert dataset.times[0] > dataset.times[1]


def test_times_that_cannot_be_ordered_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"column 'day': '01/02/2024' .* data.date_order"):
        read(tmp_path, TRAINING.replace("2024-01-31", "01/02/2024"), time="day")


def test_a_test_files_columns_match_by_name(tmp_path):
    dataset = read(tmp_path, test="label,new,y,x\nb,0,20,10\n", drop=["shop", "day"])
    assert_array_equal(dataset.test.features, [[10, 20]])
    assert dataset.test.target.tolist() == ["b"]
    assert any("test.csv" in note and "'new'" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("label,x\na,1\n", "test.csv lacks the training data's column.s. 'y'"),
        ("x,y\n1,2\n", "`target` names 'label', which test.csv does not have"),
        ("x,y,label\n1,2,0\n", "text in train.csv and numbers in test.csv"),
    ],
)
def test_a_test_file_that_does_not_match_is_refused(tmp_path, test, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, test=test, drop=["shop", "day"])


def test_a_test_files_classes_take_the_training_spelling(tmp_path):
    training, test = TRAINING.replace(",a", ",rich"), "x,y,label\n1,2,Rich.\n1,2,new\n"
    assert read(tmp_path, training, test, drop=["shop", "day"]).test.target.tolist() == ["rich", "new"]


def test_columns_without_names_must_agree_in_number(tmp_path):
    np.save(tmp_path / "train.npy", np.ones((3, 2)))
    np.save(tmp_path / "test.npy", np.ones((3, 3)))
    with pytest.raises(InputError, match="1 more column"):
        load(Source(path=str(tmp_path / "train.npy"), test=str(tmp_path / "test.npy")))


@pytest.mark.parametrize(
    ("old", "new"), [(",4,", ",5,"), ("x,y", "y,x"), (",b", ",c"), ("007", "8"), ("-31", "-30")]
)
def test_the_content_changes_with_any_cell_that_matters(tmp_path, old, new):
    def content(text):
        return b"".join(array.tobytes() for array in read(tmp_path, text, group="shop", time="day").content())

    assert content(TRAINING) == content(TRAINING.replace("\n", "\r\n")) != content(TRAINING.replace(old, new))
