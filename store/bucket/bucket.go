// Package bucket keeps a repository's files in an S3-compatible bucket. It needs the rights
// to list, get and put objects; only Remove needs the right to delete them.
package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/errgroup"

	"kdir/store/repository"
)

// Scheme begins the name of a place in a bucket.
const Scheme = "s3://"

const (
	attempts     = 6
	removals     = 16
	defaultStall = time.Minute
)

// Options say how a bucket is reached.
type Options struct {
	// Endpoint is the server's URL. There is no default.
	Endpoint string
	// If Region is empty, the server is asked for it.
	Region      string
	Credentials *credentials.Credentials
	// Stall is how long a connection may be silent before a request is tried again. It is a minute if 0.
	Stall time.Duration
}

// Bucket is a repository.Storage under one prefix of a bucket.
type Bucket struct {
	client       minio.Core
	name, prefix string
}

// Open takes s3://BUCKET/PREFIX. It sends no request.
func Open(place string, options Options) (*Bucket, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(place, Scheme), "/")
	if prefix = strings.Trim(prefix, "/"); s3utils.CheckValidBucketName(name) != nil ||
		prefix != "" && (prefix == "." || !fs.ValidPath(prefix)) {
		return nil, fmt.Errorf("%.200q is not %sBUCKET/PREFIX", place, Scheme)
	}
	endpoint, err := url.Parse(options.Endpoint)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil ||
		strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint is not https://HOST[:PORT] or http://HOST[:PORT]")
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	if options.Stall == 0 {
		options.Stall = defaultStall
	}
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: options.Stall}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, options.Stall}, nil
	}
	client, err := minio.New(
		endpoint.Host,
		&minio.Options{
			Creds:      options.Credentials,
			Secure:     secure,
			Transport:  transport,
			Region:     options.Region,
			MaxRetries: attempts,
		},
	)
	if err != nil {
		return nil, err
	}
	return &Bucket{minio.Core{Client: client}, name, prefix}, nil
}

// watchedConn fails once no byte has moved for a while. A bound on the whole request would fail on a slow link.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall)) // it fails only on a closed connection, as the read then does
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}

func (b *Bucket) String() string { return Scheme + path.Join(b.name, b.prefix) }

func (b *Bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b *Bucket) dirPrefix(dir string) string { return strings.TrimPrefix(b.key(dir)+"/", "/") }

func (b *Bucket) failure(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s%s: %w", action, Scheme, path.Join(b.name, b.key(name)), err)
}

// retry repeats a request whose answer broke off. The client itself repeats only one that got no answer, or a bad status.
func retry(ctx context.Context, request func() (brokeOff bool, err error)) error {
	for attempt := 1; ; attempt++ {
		if brokeOff, err := request(); !brokeOff || attempt == attempts || ctx.Err() != nil {
			return err
		}
	}
}

// List implements repository.Storage.
func (b *Bucket) List(ctx context.Context, dir string) (files []repository.File, _ error) {
	prefix := b.dirPrefix(dir)
	err := retry(ctx, func() (bool, error) {
		files = nil
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
			if object.Err != nil {
				_, unanswered := errors.AsType[*url.Error](object.Err)
				return !unanswered && minio.ToErrorResponse(object.Err).StatusCode == 0, object.Err
			}
			if name, isDir := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/"); name != "" {
				files = append(
					files,
					repository.File{Name: path.Join(dir, name), Size: object.Size, Modified: object.LastModified, IsDir: isDir},
				)
			}
		}
		return false, ctx.Err() // a listing that is cancelled just ends
	})
	return files, b.failure("list", dir, err)
}

// Read implements repository.Storage.
func (b *Bucket) Read(ctx context.Context, name string, at int64, p []byte) (n int, _ error) {
	if len(p) == 0 {
		return 0, nil
	}
	var options minio.GetObjectOptions
	if err := options.SetRange(at, at+int64(len(p))-1); err != nil {
		return 0, err
	}
	err := retry(ctx, func() (bool, error) {
		body, info, _, err := b.client.GetObject(ctx, b.name, b.key(name), options)
		switch refusal := minio.ToErrorResponse(err); {
		case refusal.Code == minio.NoSuchKey:
			return false, fs.ErrNotExist
		case refusal.StatusCode == http.StatusRequestedRangeNotSatisfiable:
			return false, nil
		case err != nil:
			return false, err
		}
		defer body.Close()
		if info.Size >= 0 {
			p = p[:min(int64(len(p)), info.Size)]
		}
		n, err = io.ReadFull(body, p)
		return err != nil, err
	})
	return n, b.failure("get", name, err)
}

// Put implements repository.Storage. The server checks the MD5, which a bucket with Object Lock also requires.
func (b *Bucket) Put(ctx context.Context, name string, content []byte) error {
	sum := md5.Sum(content)
	// Google's endpoint does not take a body that is signed in chunks.
	options := minio.PutObjectOptions{DisableContentSha256: true}
	_, err := b.client.PutObject(ctx, b.name, b.key(name), bytes.NewReader(content), int64(len(content)),
		base64.StdEncoding.EncodeToString(sum[:]), "", options)
	return b.failure("put", name, err)
}

// Remove implements repository.Storage. It sends a request for each file, since Google's endpoint has none for several.
func (b *Bucket) Remove(ctx context.Context, names ...string) error {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(removals)
	for _, name := range names {
		group.Go(func() error {
			err := b.client.RemoveObject(stopped, b.name, b.key(name), minio.RemoveObjectOptions{})
			if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
				return nil
			}
			return b.failure("delete", name, err)
		})
	}
	return group.Wait()
}

// Versions says what a versioned bucket keeps of deleted files. It counts those for which holdsRecords is true.
func (b *Bucket) Versions(ctx context.Context, holdsRecords func(name string) bool) (versions repository.Versions) {
	setting, settingErr := b.client.GetBucketVersioning(ctx, b.name)
	if settingErr == nil && setting.Status == "" || minio.ToErrorResponse(settingErr).StatusCode == http.StatusNotImplemented {
		return versions
	}
	// A key may have the right to list the versions, and not the right to see the setting.
	versions.Kept = settingErr == nil
	options := minio.ListObjectsOptions{Prefix: b.dirPrefix(""), Recursive: true, WithVersions: true}
	for object := range b.client.ListObjectsIter(ctx, b.name, options) {
		if versions.Err = b.failure("list the versions in", "", object.Err); versions.Err != nil {
			return versions
		}
		if !object.IsLatest && !object.IsDeleteMarker && holdsRecords(object.Key) {
			versions.Earlier++
		}
	}
	versions.Err = ctx.Err() // a listing that is cancelled just ends
	return versions
}
