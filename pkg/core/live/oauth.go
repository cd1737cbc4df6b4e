package live

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"kdir/pkg/base/textfile"
	"kdir/store/properties"
)

const tokenURLKey = "sasl.oauthbearer.token.endpoint.url"

// errNoToken marks a failure that is the token endpoint's, and not the broker's.
var errNoToken = errors.New("no token")

// oauth logs in with client credentials, or with the token in a file.
func (p clientProperties) oauth() (sasl.Mechanism, error) {
	login, err := parseJAAS(cmp.Or(p.get("sasl.jaas.config"), "none required;"))
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config %w", err)
	}
	token, err := p.tokenSource(login)
	extensions := map[string]string{}
	for name, value := range login {
		if name, isExtension := strings.CutPrefix(name, "extension_"); isExtension {
			extensions[name] = value
		}
	}
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		value, err := token()
		if err != nil {
			return oauth.Auth{}, fmt.Errorf("%w from %s: %w", errNoToken, tokenURLKey, err)
		}
		return oauth.Auth{Token: value, Extensions: extensions}, nil
	}), err
}

func (p clientProperties) tokenSource(login clientProperties) (func() (string, error), error) {
	address, err := url.Parse(p.get(tokenURLKey))
	switch {
	case err == nil && address.Scheme == "file":
		return func() (string, error) {
			token, err := textfile.Read(cmp.Or(address.Path, address.Opaque), properties.MaxSize)
			return strings.TrimSpace(token), err
		}, nil
	case err != nil || address.Scheme != "http" && address.Scheme != "https":
		return nil, errors.New("OAUTHBEARER needs " + tokenURLKey + ", an http, https or file URL")
	}
	credentials := clientcredentials.Config{
		TokenURL:     address.String(),
		ClientID:     cmp.Or(p.get("sasl.oauthbearer.client.credentials.client.id"), login["clientId"]),
		ClientSecret: cmp.Or(p.get("sasl.oauthbearer.client.credentials.client.secret"), login["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(p.get("sasl.oauthbearer.scope"), login["scope"])),
	}
	if credentials.ClientID == "" || credentials.ClientSecret == "" {
		return nil, errors.New(
			`OAUTHBEARER needs clientId="ID" clientSecret="SECRET" in sasl.jaas.config, or sasl.oauthbearer.client.credentials.client.id and .secret`,
		)
	}
	// As in Java, the endpoint has its own ssl.* options, in the login.
	security, err := login.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("sasl.jaas.config: %w", err)
	}
	transport := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		DialTLSContext:  dialTLS(security),
		TLSClientConfig: &tls.Config{RootCAs: security.RootCAs},
	}
	tokens := credentials.TokenSource(
		context.WithValue(context.Background(), oauth2.HTTPClient,
			&http.Client{Transport: transport, Timeout: DefaultTimeout / 2}),
	)
	return func() (string, error) {
		token, err := tokens.Token()
		// The text of a refusal holds the body, which may repeat a secret.
		if refused, isRefusal := errors.AsType[*oauth2.RetrieveError](err); isRefusal {
			return "", fmt.Errorf("it answers %s; check the client's id, secret and scope", refused.Response.Status)
		} else if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}, nil
}
