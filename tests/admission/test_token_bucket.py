from gateway.state.token_bucket import TokenBucket


def test_a_burst_empties_it_and_a_long_rest_only_fills_it():
    bucket = TokenBucket(rate=2, capacity=3)
    assert [bucket.take(1, 0) for _ in range(4)] == [True, True, True, False]
    assert bucket.wait_for(1, 0) == 0.5
    assert [bucket.take(1, 1000) for _ in range(4)] == [True, True, True, False]


def test_an_overdraft_is_paid_off_before_anything_more_is_taken():
    bucket = TokenBucket(rate=0.02, capacity=1)  # its time is a count of requests
    bucket.spend(3, 0)
    assert bucket.tokens(0) == -2
    assert [bucket.has(1, 149), bucket.has(1, 150)] == [False, True]


def test_a_refund_never_overfills_it():
    bucket = TokenBucket(rate=1, capacity=10)
    bucket.spend(8, 0)
    bucket.refund(3)
    assert bucket.tokens(0) == 5
    bucket.refund(100)
    bucket.spend(1, 0)
    assert bucket.tokens(0) == 9
