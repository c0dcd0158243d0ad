"""The results of a scan in which rule R wants the file /R, with the OVAL that tells a run what R reads."""

OVAL = "http://oval.mitre.org/XMLSchema/oval"
_TRUTH = {"pass": "true", "fail": "false", "unknown": "unknown", "notapplicable": "not evaluated"}


def arf(results, vendor_fixes=None):
    rules = "".join(_FIX.format(rule=rule, script=script) for rule, script in (vendor_fixes or {}).items())

    def each(template):
        return "".join(
            template.format(rule=rule, result=result, truth=_TRUTH[result])
            for rule, result in results.items()
        )

    return f"""
<asset-report-collection xmlns="http://scap.nist.gov/schema/asset-reporting-format/1.1">
<report-requests><report-request id="content"><content>
<Benchmark xmlns="http://checklists.nist.gov/xccdf/1.2">{rules}</Benchmark>
</content></report-request></report-requests><reports>
<report id="xccdf"><content><TestResult xmlns="http://checklists.nist.gov/xccdf/1.2">{each(_RULE)}</TestResult>
</content></report>
<report id="oval"><content><oval_results xmlns="{OVAL}-results-5">
  <oval_definitions xmlns="{OVAL}-definitions-5" xmlns:unix="{OVAL}-definitions-5#unix">
    <definitions>{each(_DEFINITION)}</definitions><tests>{each(_TEST)}</tests><objects>{each(_OBJECT)}</objects>
  </oval_definitions>
  <results><system>
    <definitions>{each(_DEFINITION_RESULT)}</definitions><tests>{each(_TEST_RESULT)}</tests>
  </system></results>
</oval_results></content></report>
</reports></asset-report-collection>""".encode()


_FIX = '<Rule id="{rule}"><fix system="urn:xccdf:fix:script:sh">{script}</fix></Rule>'
_RULE = f"""<rule-result idref="{{rule}}"><result>{{result}}</result>
<check system="{OVAL}-definitions-5">
<check-content-ref name="def:{{rule}}" href="#oval"/></check></rule-result>"""
_DEFINITION = (
    '<definition id="def:{rule}"><criteria><criterion test_ref="tst:{rule}"/></criteria></definition>'
)
_TEST = '<unix:file_test id="tst:{rule}" check="all"><unix:object object_ref="obj:{rule}"/></unix:file_test>'
_OBJECT = '<unix:file_object id="obj:{rule}"><unix:filepath>/{rule}</unix:filepath></unix:file_object>'
_DEFINITION_RESULT = """<definition definition_id="def:{rule}" result="{truth}"><criteria result="{truth}">
<criterion test_ref="tst:{rule}" result="{truth}"/></criteria></definition>"""
_TEST_RESULT = '<test test_id="tst:{rule}" check="all" result="{truth}"/>'
