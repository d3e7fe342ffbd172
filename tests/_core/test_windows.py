from skneuro._core.windows import make_windows


def test_windows():
    assert make_windows(8, 3, None).tolist() == [[0, 3], [3, 6]]
    assert make_windows(8, 3, None, keep_short=True).tolist() == [
        [0, 3],
        [3, 6],
        [6, 8],
    ]
    assert make_windows(7, 3, 2, keep_short=True).tolist() == [[0, 3], [2, 5], [4, 7]]
