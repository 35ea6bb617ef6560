"""Expressions about one object, that are true of it, that fail on it, and that do not compile."""

TEXT = {"type": "string", "maxLength": 40}
NUMBERS = {"type": "array", "maxItems": 10, "items": {"type": "integer"}}
PORT = {"type": "object", "required": ["name"], "properties": {"name": TEXT, "to": TEXT}}
PORTS = {"type": "array", "maxItems": 10, "items": PORT}
PROPERTIES = {
    "text": TEXT,
    "absent": TEXT,
    "empty": TEXT | {"nullable": True},
    "max-age": {"type": "integer"},
    "namespace": TEXT,
    "a.b/c__d": TEXT,
    "ratio": {"type": "number"},
    "when": {"type": "string", "format": "date-time"},
    "day": {"type": "string", "format": "date"},
    "wait": {"type": "string", "format": "duration"},
    "data": {"type": "string", "format": "byte", "maxLength": 40},
    "either": {"x-kubernetes-int-or-string": True},
    "numbers": NUMBERS,
    "set": NUMBERS | {"x-kubernetes-list-type": "set"},
    "ports": PORTS | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    "labels": {"type": "object", "maxProperties": 10, "additionalProperties": TEXT},
    "anything": {"x-kubernetes-preserve-unknown-fields": True},
}
SPEC = {
    "text": "Hello, wörld",
    "empty": None,
    "max-age": 7,
    "namespace": "shop",
    "a.b/c__d": "odd",
    "ratio": 2,
    "when": "2024-02-29T23:30:00.5Z",
    "day": "2024-03-01",
    "wait": "1h30m",
    "data": "aGk=",
    "either": "50%",
    "numbers": [3, 1, 2],
    "set": [3, 1, 2],
    "ports": [{"name": "web", "to": "a"}, {"name": "dns"}],
    "labels": {"app": "web", "tier": "front"},
}

TRUE = r"""
self.max__dash__age == 7 && self.a__dot__b__slash__c__underscores__d == 'odd'
self.__namespace__ == 'shop' && self.namespace == 'shop'
has(self.text) && !has(self.absent) && has(self.labels.app) && !has(self.labels.no)
!has(self.empty)
type(self.ratio) == double && self.ratio / 4.0 == 0.5 && self.ratio > 1 && 1u < 2
type(self.either) == string && self.either.endsWith('%') && self.either != 50
self.when < self.day && self.day - self.when == duration('29m59.5s')
self.when + self.wait == timestamp('2024-03-01T02:00:00.5+01:00')
self.when.getDate('Asia/Tokyo') == 1 && self.when.getMonth() == 1 && self.when.getDayOfWeek() == 4
self.when.getHours('-02:00') == 21 && self.when.getMilliseconds() == 500
self.wait.getMinutes() == 90 && string(self.wait) == '5400s' && int(self.day) == 1709251200
string(self.when) == '2024-02-29T23:30:00.5Z' && type(self.wait) == google.protobuf.Duration
self.data == b'hi' && string(self.data) == 'hi' && size(bytes('ö')) == 2
self.set == [1, 2, 3] && self.numbers != [1, 2, 3] && self.set + [1, 4] == [4, 3, 2, 1]
-7 / 2 == -3 && -7 % 2 == -1 && 7u / 2u == 3u && 1.0 / 0.0 > 1e308
int('-12') == -12 && int(2.9) == 2 && uint('3') == 3u && double('1e3') == 1000.0 && bool('t')
string(1.5) == '1.5' && string(100.0) == '100' && string(1e21) == '1e+21' && string(true) == 'true'
string(1234567.0) == '1.234567e+06'
dyn(1) == 1.0 && dyn(true) != 1 && dyn([1]) == [1u] && dyn(null) != 0
self.absent == 'x' || true
!(self.absent == 'x' && false)
self.ports.exists(p, p.name == 'dns') && self.ports.exists_one(p, has(p.to))
[1, 0, 5].exists(n, 5 / n == 1) && ![1, 0, 9].all(n, 5 / n > 0)
self.numbers.map(n, n * 2) == [6, 2, 4] && self.numbers.map(n, n > 1, -n) == [-3, -2]
self.labels.filter(k, k.startsWith('a')) == ['app'] && 'app' in self.labels && 2 in self.numbers
self.numbers.all(n, self.numbers.exists(n, n == 3) && n < 4)
self.labels.all(k, v, self.labels[k] == v) && self.numbers.existsOne(i, n, i == n && i == 1)
self.numbers.transformList(i, n, i > 0, i + n) == [2, 4]
self.labels.transformMap(k, v, size(v)) == {'app': 3, 'tier': 5}
self.labels.transformMapEntry(k, v, {v: k}) == {'web': 'app', 'front': 'tier'}
self.?absent.orValue('x') == 'x' && self.?labels.app == optional.of('web')
!self.numbers[?5].hasValue() && self.labels[?'no'].or(self.?text).value() == self.text
self.?text.optMap(t, size(t)).value() == 12 && !self.?text.optFlatMap(t, self.?absent).hasValue()
[?self.?absent, 'a'] == ['a'] && {?'a': self.?absent} == {} && self.?ports[0].to.hasValue()
!optional.ofNonZeroValue('').hasValue() && optional.unwrap([optional.of(1), optional.none()]) == [1]
self.numbers.first().value() == 3 && self.numbers.last().value() == 2
self.text.charAt(8) == 'ö' && self.text.indexOf('l', 3) == 3 && self.text.lastIndexOf('l') == 10
self.text.upperAscii() == 'HELLO, WöRLD' && self.text.substring(7, 9) == 'wö' && ' a '.trim() == 'a'
'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'ab'.split('') == ['a', 'b']
['a', 'b'].join('-') == 'a-b'
'aaa'.replace('a', 'b', 2) == 'bba' && strings.quote('a"\n') == '"a\\"\\n"'
'%s has %d, %.2f%% %x'.format(['a', 2, 1.5, 255]) == 'a has 2, 1.50% ff'
'%s %s'.format([['a', 1], {'k': true}]) == '["a", 1] {"k":true}'
self.text.matches('^H.*d$') && self.text.find('[a-z]+') == 'ello' && 'a'.find('b') == ''
'1 22 333'.findAll('[0-9]+') == ['1', '22', '333'] && 'a a a'.findAll('a', 2).size() == 2
self.numbers.sum() == 6 && self.numbers.min() == 1 && self.numbers.max() == 3
!self.numbers.isSorted() && self.numbers.indexOf(1) == 1 && [1, 1].lastIndexOf(1) == 1
self.numbers.sort() == [1, 2, 3] && self.numbers.reverse() == [2, 1, 3] && [1, 1].distinct() == [1]
self.ports.sortBy(p, p.name)[0].name == 'dns' && self.numbers.slice(1, 2) == [1]
[[1], [2, 3]].flatten() == [1, 2, 3] && lists.range(3) == [0, 1, 2]
sets.contains(self.numbers, [1]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])
url('https://u@[::1]:80/a b?k=1&k=2').getHost() == '[::1]:80' && !isURL('a.com') && isURL('/a')
url('https://[::1]:80/').getHostname() == '::1' && url('https://a/b c').getEscapedPath() == '/b%20c'
url('https://a:8?k=1&k=2').getQuery() == {'k': ['1', '2']} && url('https://a:8').getPort() == '8'
quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m').add(1) == quantity('1.5')
quantity('2k').asInteger() == 2000 && !quantity('1m').isInteger() && !isQuantity('1KB')
quantity('1').sub(quantity('1500m')).asApproximateFloat() == -0.5 && sign(quantity('-1')) == -1
ip('10.0.0.1').family() == 4 && ip('::1').isLoopback() && ip('10.0.0.1').isGlobalUnicast()
!isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && !ip.isCanonical('::A')
cidr('10.0.0.0/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8')
string(cidr('10.1.1.1/8').masked()) == '10.0.0.0/8' && cidr('::/0').prefixLength() == 0
!cidr('::/0').containsIP(ip('1.1.1.1')) && !isCIDR('10.0.0.0/33') && !isCIDR('10.0.0.0')
!format.dns1123Label().validate('a-b').hasValue() && format.uuid().validate('x').hasValue()
!format.named('dns1123LabelPrefix').value().validate('a-').hasValue()
!format.named('x').hasValue()
semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10')) && semver('1.0.0+a') == semver('1.0.0')
semver('v1.02', true).minor() == 2 && !isSemver('1.2')
semver('2.0.0').compareTo(semver('2.0.0-a')) == 1
""".strip().splitlines()

FAILING = {
    "self.absent == 'x'": "no such key: absent",
    "self.labels['no'] == 'x'": "no such key: no",
    "self.numbers[3] == 1": "index out of bounds: 3",
    "1 / (self.max__dash__age - 7) == 1": "division by zero",
    "9223372036854775807 + self.max__dash__age > 0": "integer overflow",
    "self.either > 1": "no such overload",
    "int(self.text) == 1": "type conversion error from 'string' to 'int'",
    "self.?absent.value() == ''": "optional.none() dereference",
    "self.text.substring(99) == ''": "index out of range: 99",
    "self.numbers.filter(n, n > 5).min() == 1": "min called on empty list",
}

REFUSED = {
    "self.nope": "1:5: undefined field 'nope'",
    "has(self.anything)": "undefined field 'anything'",
    "self.text == 1": "found no matching overload for '_==_' applied to '(string, int)'",
    "self.text == null": "found no matching overload for '_==_' applied to '(string, null)'",
    "self.ratio + 1 > 0": "found no matching overload for '_+_' applied to '(double, int)'",
    "self.text.size(1) > 0": "found no matching overload for 'size' applied to 'string.(int)'",
    "other > 1": "undeclared reference to 'other' (in container '')",
    "self.text.shout()": "undeclared reference to 'shout' (in container '')",
    "self.text.length > 1": "type 'string' does not support field selection",
    "self.text.all(c, true)": "cannot be range of a comprehension",
    "has(self)": "invalid argument to has() macro",
    "size([1, 'a']) > 0": "expected type 'int' but found 'string'",
    "self.text.matches('(')": "invalid matches argument",
    "self.wait > duration('1 day')": "invalid duration argument",
    "self.text ==": "Syntax error: mismatched input '<EOF>'",
    "self.text": "cel expression must evaluate to a bool",
}


def schema_with(*rules, properties=PROPERTIES):
    rules = [each if isinstance(each, dict) else {"rule": each} for each in rules]
    spec = {"type": "object", "properties": properties, "x-kubernetes-validations": rules}
    return {"type": "object", "properties": {"spec": spec}}
