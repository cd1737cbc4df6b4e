package cmd

import (
	"github.com/spf13/pflag"

	"kdir/pkg/jobs/backup"
)

// addRepositoryFlags adds what a command needs to read a repository's records. The command adds the flag for its Path.
func addRepositoryFlags(flags *pflag.FlagSet, l *backup.Location, getenv func(string) string) {
	flags.StringArrayVar(&l.Identities, "identity", nil, "the `FILE` with the age key that decrypts the records; repeatable")
	share(flags, "identity")
	addBucketFlags(flags, l, getenv)
}

func addBucketFlags(flags *pflag.FlagSet, l *backup.Location, getenv func(string) string) {
	flags.StringVar(&l.Endpoint, "s3-endpoint", "", "the `URL` of the bucket's server, if AWS_ENDPOINT_URL does not name it")
	flags.BoolVar(&l.InstanceRole, "s3-instance-role", false, "take the bucket's keys from the role of this machine or pod")
	share(flags, "s3-endpoint", "s3-instance-role")
	l.Getenv = getenv
}
