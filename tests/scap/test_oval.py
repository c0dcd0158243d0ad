from harness.scap.oval import OvalResult
from harness.scap.results import read_results
from tests.explain.content import Content, all_of, negated, number

CONF = "/etc/gate.conf"


def scan_of_tries(*options):
    content = Content()
    test = content.line_test(CONF, r"^tries (\d+)", number("subexpression", var_ref=content.setting(3)))
    return content.scan(all_of(negated(content.extend(test)), test), {CONF: "tries 5\n"}, *options)


def trees(results, exported=None):
    (check,) = results.find("subject").checks
    return results.oval[check.href.removeprefix("#")].trees(check.name, exported or {})


def test_a_tree_joins_the_content_with_what_was_collected():
    (tree,) = trees(scan_of_tries().results)
    (test,) = tree.tests()
    assert (tree.result, test.result) == (OvalResult.FALSE, OvalResult.FALSE)
    assert test.object.entities["filepath"].text == CONF
    assert test.states[0].entities[0].variable.values == ("3",)
    assert [(item.get("subexpression"), item.result) for item in test.items] == [("5", OvalResult.FALSE)]


def test_a_negated_node_is_negated_and_its_definition_is_not():
    (tree,) = trees(scan_of_tries().results)
    extension = tree.children[0].children[0]
    assert (extension.negate, extension.result) == (True, OvalResult.TRUE)
    assert extension.children[0].result is OvalResult.FALSE


def test_thin_results_fall_back_on_the_source_and_the_exported_values():
    (tree,) = trees(scan_of_tries("--thin-results").results, {"oval:own:var:1": "3"})
    (test,) = tree.tests()
    assert (tree.result, test.result) == (OvalResult.FALSE, OvalResult.UNRECORDED)
    assert test.states[0].entities[0].variable.values == ("3",)


def test_items_that_were_left_out_keep_their_outcome():
    (tree,) = trees(scan_of_tries("--without-syschar").results)
    assert [(dict(item.fields), item.result) for item in tree.tests()[0].items] == [({}, OvalResult.FALSE)]


def test_a_definition_that_extends_itself_ends():
    text = scan_of_tries().path.read_text()
    looped = text.replace('definition_ref="oval:helper:def:1"', 'definition_ref="oval:own:def:2"')
    (tree,) = trees(read_results(looped.encode()))
    assert tree.children[0].children[0].result is OvalResult.UNRECORDED
