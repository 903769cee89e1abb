def test_each_row_is_an_observer_and_each_column_a_pair(read_text, count_wins):
    data = read_text("café : 001,NA vs 001\n1,1\n1,\n-1,NA", winner="first")
    assert count_wins(data) == {("café", "001"): 2, ("001", "café"): 1, ("NA", "001"): 1}
    assert (data.observers, data.ordered) == (("1", "2", "3"), False)


def test_observer_column_replaces_row_numbers(read_text, count_wins):
    data = read_text("subject,x_vs_y,x_vs_z\nann,x,z\nbo,x,x")
    assert count_wins(data) == {("x", "y"): 2, ("z", "x"): 1, ("x", "z"): 1}
    assert data.observers == ("ann", "bo")
