"""Which of several open scopes gets a finding."""

from support.memory import Talk


def break_a_rule(talk):
    talk.connection.closed("exited with status 1")


def test_the_innermost_scope_gets_a_finding():
    talk = Talk()
    monitor = talk.connection.observer

    with monitor.findings() as outer, monitor.findings() as inner:
        break_a_rule(talk)

    assert inner and not outer and not talk.said


def test_the_outer_scope_goes_on_once_the_inner_one_has_ended():
    talk = Talk()
    monitor = talk.connection.observer

    with monitor.findings() as outer:
        with monitor.findings() as inner:
            pass
        break_a_rule(talk)

    assert outer and not inner and not talk.said


def test_a_finding_that_no_scope_claims_is_recorded():
    talk = Talk()

    with talk.connection.observer.findings(lambda *_: False) as found:
        break_a_rule(talk)

    assert talk.said and not found


def test_a_withheld_finding_reaches_the_scope_that_claims_it_only_once_it_is_passed_on():
    talk = Talk()
    monitor = talk.connection.observer

    with monitor.findings(lambda *_: True) as claimed, monitor.findings() as withheld:
        break_a_rule(talk)
        assert not claimed
        monitor.sink(withheld[0], talk.session)

    assert claimed == withheld[:1] and not talk.said
