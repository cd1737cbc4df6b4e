package kafka

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	seaweedVersion       = "4.18"
	accessKey, secretKey = "interop", "interop-secret"
)

// Bucket is an empty bucket on a real S3 server.
type Bucket struct {
	// URL is what --to and --from take.
	URL string
	// Env gives kdir the server and its keys.
	Env []string
}

// StartBucket starts SeaweedFS on loopback, until the test ends.
func StartBucket(t testing.TB) Bucket {
	t.Helper()
	weed, err := findSeaweed()
	must(t, err)
	// Not the test's own directory, whose name is too long for a socket's.
	dir, err := os.MkdirTemp("", "kdir-s3-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	identities := fmt.Sprintf(
		`{"identities":[{"name":"interop","credentials":[{"accessKey":%q,"secretKey":%q}],"actions":["Admin","Read","List","Write"]}]}`,
		accessKey,
		secretKey,
	)
	must(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	port := FreePort(t)
	args := []string{
		"server",
		"-dir=" + dir,
		"-ip=" + loopback,
		"-ip.bind=" + loopback,
		"-master.telemetry=false",
		"-master.volumeSizeLimitMB=64",
		"-volume.max=32",
		"-volume.minFreeSpace=0",
		"-filer",
		"-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3",
		fmt.Sprint("-s3.port=", port),
		"-s3.port.iceberg=0",
		"-s3.config=s3.json",
		"-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		args = append(args, fmt.Sprint("-", name, "=", FreePort(t)))
	}
	log, err := os.Create(filepath.Join(dir, "server.log"))
	must(t, err)
	defer log.Close()
	server := command(t, weed, args...)
	server.Dir = dir
	server.Env = []string{"HOME=" + dir, "TMPDIR=" + dir, "AWS_EC2_METADATA_DISABLED=true"}
	server.Stdout = log
	server.Stderr = log
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // the test's context has killed it
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("SeaweedFS ended with:\n%s", text[max(len(text)-3000, 0):])
		}
	})

	const name, region = "backups", "us-east-1"
	client, err := minio.New(address(port),
		&minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: region})
	must(t, err)
	Eventually(t, "the S3 server", func() error { return client.MakeBucket(t.Context(), name, minio.MakeBucketOptions{}) })
	return Bucket{
		"s3://" + name + "/kafka",
		[]string{
			"AWS_ENDPOINT_URL_S3=http://" + address(port),
			"AWS_REGION=" + region,
			"AWS_ACCESS_KEY_ID=" + accessKey,
			"AWS_SECRET_ACCESS_KEY=" + secretKey,
			"AWS_SESSION_TOKEN=",
		},
	}
}

// findSeaweed takes the weed on the PATH, or else installs conda-forge's into the user's cache.
func findSeaweed() (string, error) {
	if weed, err := exec.LookPath("weed"); err == nil {
		return weed, nil
	}
	fetching.Lock()
	defer fetching.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "kdir-seaweedfs-"+seaweedVersion)
	weed := filepath.Join(prefix, "bin", "weed")
	if _, err := os.Stat(weed); err == nil {
		return weed, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", errors.New("the S3 tests need SeaweedFS: put weed on the PATH, or micromamba, which installs it")
	}
	if output, err := exec.Command("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge",
		"seaweedfs="+seaweedVersion).CombinedOutput(); err != nil {
		return "", fmt.Errorf("install SeaweedFS: %w\n%s", err, output)
	}
	return weed, nil
}
