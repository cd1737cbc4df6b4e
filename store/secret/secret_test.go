package secret

import (
	"strings"
	"testing"
)

func TestHideInValue(t *testing.T) {
	for value, want := range map[string]string{
		"168 ssl.key.password=a b":                "168 ssl.key.password=(hidden)",
		"168ssl.key.password = a":                 "168ssl.key.password = (hidden)",
		"/data ssl.key.password: a":               "/data ssl.key.password: (hidden)",
		"1 vendor.plugin.pin=4711":                "1 vendor.plugin.pin=(hidden)",
		"https://ann:a/b#c @d@idp/keys":           "https://(hidden)@idp/keys",
		"http://ann:a@one:80,http://ann:a@two:80": "http://(hidden)@one:80,http://(hidden)@two:80",
		"https://idp/keys?access_token=a":         "https://idp/keys?access_token=(hidden)",
	} {
		if got := HideInValue(value); got != want {
			t.Errorf("%q became %q, want %q", value, got, want)
		}
	}
}

// kdir decides by these values, so they must come through whole.
func TestOrdinaryValuesStay(t *testing.T) {
	for _, value := range []string{
		"1@a:9093,2@b:9093", "1@CONTROLLER://a:9093, 2@CONTROLLER://b.secret:9093", "SECRET://:9092,TOKEN://[::1]:9093", "SECRET:SSL,TOKEN:SASL_SSL",
		"User:ann@EXAMPLE.COM;User:CN=a.b.c,OU=x", "RULE:^CN=(.*?),OU=x$/$1/,DEFAULT", "/mnt/secrets/a.b.c=1, /mnt/a@b", "file:///run/a@b",
		"s3://bucket/ann@work", "${file:/etc/kafka/secrets:ssl.key.password}",
	} {
		if got := HideInValue(value); got != value {
			t.Errorf("%q became %q", value, got)
		}
	}
}

func TestHideInMessage(t *testing.T) {
	for message, want := range map[string]string{
		`"x.password=a \"b\"" is wrong; fix it`:                                    `"x.password=(hidden)" is wrong; fix it`,
		"open /a X.PASSWORD=a b: not found\nfix it":                                "open /a X.PASSWORD=(hidden)\nfix it",
		`Get "http://ann:a b@host/1": EOF`:                                         `Get "http://(hidden)@host/1": EOF`,
		"s3://id:key@bucket is gone, says a@b":                                     "s3://(hidden)@bucket is gone, says a@b",
		`"log.retention.ms=7x" is wrong`:                                           `"log.retention.ms=7x" is wrong`,
		`write [password=SECRET], password="SECRET" or https://USER:PASSWORD@HOST`: `write [password=SECRET], password="SECRET" or https://USER:PASSWORD@HOST`,
	} {
		if got := HideInMessage(message); got != want {
			t.Errorf("%q became %q, want %q", message, got, want)
		}
	}
}

func FuzzAJoinedPasswordIsHidden(f *testing.F) {
	f.Add("168 ", " is wrong")
	f.Add(`"a://`, `"@`)
	f.Fuzz(func(t *testing.T, before, after string) {
		const password = "tangerine"
		text := before + "ssl.key.password=" + password + after
		if !strings.Contains(before+" "+after, password) &&
			strings.Contains(HideInValue(text)+" "+HideInMessage(text), password) {
			t.Errorf("%q became %q and %q", text, HideInValue(text), HideInMessage(text))
		}
	})
}
