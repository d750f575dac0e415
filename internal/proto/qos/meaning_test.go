package qos

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRulesMatchWhomTheirWriterMeant(t *testing.T) {
	callers := []string{"serving/a", "vision/b", "speech/my job", "speech/a,b", "speech/run#1", "speech/bob's"}
	for rule, want := range map[string]string{
		`tenant="serving" level=2`:              "serving/a",
		`tenant='serving' level="2"`:            "serving/a",
		`tenant=“serving” level=2`:              "serving/a",
		`tenant=serving,vision level=2`:         "serving/a vision/b",
		`tenant = serving , vision level = 2`:   "serving/a vision/b",
		`tenant="serving, vision" level=2`:      "serving/a vision/b",
		`tenant="serving","vis*" level=2`:       "serving/a vision/b",
		`tenant=serving, level=2`:               "serving/a",
		`tenant=serving,vision,job=b level=2`:   "vision/b",
		`tenant=[!s]* level=2`:                  "vision/b",
		`tenant=[^s]* level=2`:                  "vision/b",
		`job="my job" level=2 # it's "urgent"`:  "speech/my job",
		`level=2 job="run#1"`:                   "speech/run#1",
		`job=bob's level=2 # as agreed`:         "speech/bob's",
		`job=a,b level=2`:                       "serving/a vision/b speech/a,b",
		`job=a\,b level=2`:                      "speech/a,b",
		`job=a[,;]b level=2#no blank before it`: "speech/a,b",
	} {
		p, err := parse("version 1\nrule " + rule)
		if !assert.NoError(t, err, rule) {
			continue
		}
		var matched []string
		for _, caller := range callers {
			tenant, job, _ := strings.Cut(caller, "/")
			if p.Decide(tenant, job, 1, 0).Level == 2 {
				matched = append(matched, caller)
			}
		}
		assert.Equal(t, want, strings.Join(matched, " "), rule)
	}
}

func TestRatesReachTheFarEndsThatTheyName(t *testing.T) {
	for ends, want := range map[string]string{
		"spine0,spine1":               "spine0 spine1",
		"spine0, spine1":              "spine0 spine1",
		"spine[0-1] leaf[08-09]":      "spine0 spine1 leaf08 leaf09",
		`"spine0" 'spine1'`:           "spine0 spine1",
		"192.0.2.[1-2]":               "192.0.2.1 192.0.2.2",
		"192.0.2.1:7400":              "192.0.2.1",
		"FD00:0::2 [fd00::3]:7400":    "fd00::2 fd00::3",
		"[fd00::2] ::ffff:192.0.2.1":  "fd00::2 192.0.2.1",
		"7 rack.1 dc/rack:1 Zürich-1": "7 rack.1 dc/rack:1 Zürich-1",
	} {
		p, err := parse("version 1\nrate 1gbit " + ends)
		require.NoError(t, err, ends)
		for end := range strings.FieldsSeq(want) {
			assert.EqualValues(t, 1e9, p.Rate(end), "%s in %s", end, ends)
		}
		assert.Zero(t, p.Rate("other"), ends)
	}
}

func TestLinesThatCouldNeverActAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		`rule tenant="serving level=2`:         "a quote is not closed",
		`rule tenant="" level=2`:               "empty",
		`rule tenant=serving|vision level=2`:   "a list takes commas",
		`rule job=infer-{a,b} level=2`:         "a list takes commas",
		`rule tenant=serving; level=2`:         "a list takes commas",
		`rule tenant=!guest level=2`:           "cannot be negated",
		`rule job=^infer.*$ level=2`:           "regular expression",
		`rule tenant==serving level=2`:         `no tenant's name has '='`,
		`rule tenant=team–a level=2`:           `no tenant's name has '–'`,
		"rule job=caf\ufffd level=2":           "UTF-8",
		`rule tenant=serving vision level=2`:   `"vision" is out of place`,
		`rule job=[z-a]* level=2`:              "runs backwards",
		`rate 1gbit 198.18.0.256`:              "not an IP address",
		`rate 1gbit 198.18.0.0/24`:             "a subnet",
		`rate 1gbit spine*`:                    "a pattern",
		`rate 1gbit spine0 2gbit spine1`:       "a line of its own",
		`rate 1gbit ,`:                         "names no far end",
		`dscp 0,,34`:                           "nothing between two commas",
		`qos_sl2vl ,1`:                         "nothing before",
		`rules tenant=serving level=2`:         "did you mean rule?",
		`large_job=8`:                          "a blank, and not =",
		"qos_vlarb_low 0:1,1:1\nqos_max_vls=8": "a blank, and not =",
	} {
		_, err := parse("version 1\n" + line)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestHostlistsInRatesAreBounded(t *testing.T) {
	_, err := parse("version 1\n" + strings.Repeat("rate 1gbit n[1-65536]\n", 40_000))
	require.ErrorContains(t, err, "policy:6: rate: more than 262144 far ends")
}

func TestOpenSMsTablesCountOnlyWhereOpenSMUsesThem(t *testing.T) {
	const tables = "qos_vlarb_low 0:10,1:30\n"
	including := func(policy, conf string) (*Policy, error) {
		return Parse("policy", "version 1\nopensm \"my conf\"\n"+policy, func(name string) (string, error) {
			assert.Equal(t, "my conf", name)
			return conf, nil
		})
	}
	for conf, want := range map[string]string{
		"qos FALSE\n" + tables:           ":1: qos: it is FALSE",
		tables + "qos TRUE\nqos FALSE":   ":3: qos: it is FALSE",
		"qos 1\n" + tables:               ":1: qos: it is 1",
		tables + "qos_vlarb_hihg 2:255":  "did you mean qos_vlarb_high?",
		tables + "qos_swe_high_limit=4":  "a blank, and not =",
		tables + "qos_swe_high_limit= 4": "a blank, and not =",
	} {
		_, err := parse(conf)
		assert.ErrorContains(t, err, want, conf)
		_, err = including("", conf)
		assert.ErrorContains(t, err, want, conf)
	}
	const stock = "qos FALSE\nqos_max_vls 0\nqos_sl2vl (null)\n"
	_, err := parse(stock)
	assert.ErrorContains(t, err, "it is FALSE")
	_, err = including("", stock)
	assert.NoError(t, err, "the policy takes nothing from it")
	_, err = including(tables, "qos FALSE\n"+tables)
	assert.NoError(t, err, "the policy has a table of its own")

	p, err := parse("qos TRUE\nqos_policy_file (null)\nqos_config_vl_enabled TRUE\nqos_vlarb_low \"0:10,1:30\"")
	require.NoError(t, err)
	assert.Equal(t, 30, p.Weight(1))
}

func TestAFileOfAnotherKindIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"qos-ulps\n  default : 0\nend-qos-ulps\n":                      "OpenSM's qos-policy.conf",
		"# levels\nqos-levels\n qos-level\n sl: 0\n end-qos-level\n":   "OpenSM's qos-policy.conf",
		"Default=0x7fff, ipoib, sl=1 : ALL=full;\n":                    "OpenSM's partitions.conf",
		"SwitchName=leaf0 Nodes=gpu[1-4]\n":                            "a topology.conf",
		"leaf0 192.0.2.1:7400\n":                                       "a switch map",
		"version: 1\nrules:\n  - tenant: serving\n    level: 2\n":      "a blank, and not :",
		"<!DOCTYPE html>\n<html><body>version 1 of it</body></html>\n": "a web page",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want, text)
		if !strings.HasPrefix(text, "version") {
			_, err = Parse("policy", "version 1\nopensm other", func(string) (string, error) { return text, nil })
			assert.ErrorContains(t, err, "other looks like "+want, text)
		}
	}
}
