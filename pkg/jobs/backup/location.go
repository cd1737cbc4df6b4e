package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/store"
	"kdir/store/bucket"
	"kdir/store/repository"
)

const maxIdentityBytes = 1 << 20

// Location says where a repository is, and how it is opened.
type Location struct {
	// Path is a directory, or s3://BUCKET/PREFIX.
	Path string
	// Identities are files of age keys.
	Identities []string
	// Disk has the limits on batches, and says how a directory is read.
	Disk store.Options

	// Endpoint is the URL of the bucket's server, unless a variable names it.
	Endpoint     string
	InstanceRole bool
	// Getenv gives AWS's variables. Only a bucket needs it.
	Getenv func(string) string
}

// InBucket reports whether the place is in a bucket.
func (l Location) InBucket() bool { return strings.HasPrefix(l.Path, bucket.Scheme) }

// Open opens a repository or a backup of version 1. Any other place gives repository.ErrNotRepository.
func Open(ctx context.Context, l Location) (*repository.Repository, error) {
	storage, err := l.storage()
	if err != nil {
		return nil, err
	}
	options := repository.Options{Limits: l.Disk.Limits}
	for _, path := range l.Identities {
		identities, err := readIdentities(path)
		if err != nil {
			return nil, err
		}
		options.Identities = append(options.Identities, identities...)
	}
	return repository.Open(ctx, storage, options)
}

func (l Location) storage() (repository.Storage, error) {
	if !l.InBucket() {
		if scheme, _, isURL := strings.Cut(l.Path, "://"); isURL && !strings.Contains(scheme, "/") {
			return nil, failure.Invalid("a backup is in a directory or at %sBUCKET/PREFIX, and not at %.20s://",
				bucket.Scheme, scheme)
		}
		return store.RepositoryDir(l.Path, l.Disk), nil
	}
	options := bucket.Options{
		Endpoint: cmp.Or(l.Endpoint, l.Getenv("AWS_ENDPOINT_URL_S3"), l.Getenv("AWS_ENDPOINT_URL")),
		Region:   cmp.Or(l.Getenv("AWS_REGION"), l.Getenv("AWS_DEFAULT_REGION")),
	}
	if options.Endpoint == "" {
		return nil, failure.Invalid(
			"name the bucket's server with --s3-endpoint or AWS_ENDPOINT_URL, such as https://s3.eu-west-1.amazonaws.com",
		)
	}
	var err error
	if l.InstanceRole {
		options.Credentials = bucket.InstanceRole()
	} else if options.Credentials, err = bucket.Keys(l.Getenv); err != nil {
		return nil, fmt.Errorf(
			"%w; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, put them in ~/.aws/credentials, or pass --s3-instance-role",
			err,
		)
	}
	b, err := bucket.Open(l.Path, options)
	if err != nil {
		return nil, failure.Invalid("%w", err)
	}
	return b, nil
}

func readIdentities(path string) ([]age.Identity, error) {
	if strings.HasPrefix(strings.ToUpper(strings.TrimSpace(path)), "AGE-SECRET-KEY-") {
		return nil, failure.Invalid("--identity takes the name of a file, and not the key itself")
	}
	text, err := textfile.Read(path, maxIdentityBytes)
	if err != nil {
		return nil, fmt.Errorf("--identity: %w", err)
	}
	var trimmed strings.Builder // a pasted key may have blanks around it
	for line := range strings.Lines(text) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	identities, err := age.ParseIdentities(strings.NewReader(trimmed.String()))
	if err != nil { // its text may quote a secret
		return nil, failure.Invalid("--identity: %s is not a file of secret keys, as age-keygen writes it", path)
	}
	return identities, nil
}

// ParseEachRecipient reads public keys that need not be those of one run, which cannot mix age's two kinds.
func ParseEachRecipient(keys []string) (recipients []repository.Recipient, _ error) {
	for _, key := range keys {
		one, err := parseRecipients([]string{key})
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, one...)
	}
	return recipients, nil
}

func parseRecipients(keys []string) (recipients []repository.Recipient, _ error) {
	var all []age.Recipient
	for _, key := range keys {
		key = strings.TrimSpace(key)
		parsed, err := age.ParseRecipients(strings.NewReader(key))
		if err != nil || len(parsed) != 1 { // it is not quoted, since it may be the secret key
			return nil, failure.Invalid(
				"--recipient takes one public key of age, which begins with age1; age-keygen -y FILE prints it",
			)
		}
		recipients, all = append(recipients, repository.Recipient{Recipient: parsed[0], Text: key}), append(all, parsed[0])
	}
	if len(all) > 1 {
		if _, err := age.Encrypt(io.Discard, all...); err != nil {
			return nil, failure.Invalid("--recipient: %w", err)
		}
	}
	return recipients, nil
}
