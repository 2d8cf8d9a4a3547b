def test_it():
    raise KeyboardInterrupt
