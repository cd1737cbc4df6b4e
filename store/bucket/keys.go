package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ErrNoKeys means that neither the variables nor the file have a key.
var ErrNoKeys = errors.New("no key for the bucket")

// Keys takes a key from AWS's variables, or else from its credentials file. It never asks the machine's metadata service.
func Keys(getenv func(string) string) (*credentials.Credentials, error) {
	if id, secret := getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"); id != "" && secret != "" {
		return credentials.NewStaticV4(id, secret, getenv("AWS_SESSION_TOKEN")), nil
	} else if id != "" || secret != "" {
		return nil, fmt.Errorf("%w: only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set", ErrNoKeys)
	}
	file, profile := getenv("AWS_SHARED_CREDENTIALS_FILE"), cmp.Or(getenv("AWS_PROFILE"), "default")
	if home := getenv("HOME"); file == "" && home != "" {
		file = filepath.Join(home, ".aws", "credentials")
	}
	if file == "" {
		return nil, ErrNoKeys
	}
	keys := credentials.NewFileAWSCredentials(file, profile)
	switch value, err := keys.GetWithContext(nil); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrNoKeys
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: %w", ErrNoKeys, err)
	case err != nil || value.AccessKeyID == "" || value.SecretAccessKey == "":
		// The parser's error may quote a line with a secret.
		return nil, fmt.Errorf("%w: the profile %q of %s gives none", ErrNoKeys, profile, file)
	}
	return keys, nil
}

// InstanceRole takes keys from the role of the machine, the container or the pod, when the first request needs them.
func InstanceRole() *credentials.Credentials { return credentials.NewIAM("") }
