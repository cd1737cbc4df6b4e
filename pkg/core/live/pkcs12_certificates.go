package live

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
)

// The PKCS12 library refuses a whole trust store for one certificate that Go cannot parse, and has no
// way to get the others. This file gets them from a store as keytool writes it today (RFC 7292, RFC 8018).

const (
	oidData       = "1.2.840.113549.1.7.1"
	oidPBES2      = "1.2.840.113549.1.5.13"
	oidHMACSHA256 = "1.2.840.113549.2.9"
	oidAES256CBC  = "2.16.840.1.101.3.4.1.42"
	oidCertBag    = "1.2.840.113549.1.12.10.1.3"
)

var errOldPKCS12 = errors.New("it is not encrypted with AES-256")

// typedValue has the shape that ContentInfo, SafeBag and CertBag share.
type typedValue struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue `asn1:"tag:0,explicit"`
}

// derReader keeps the first error of several steps.
type derReader struct{ err error }

func readDER[T any](r *derReader, der []byte) (value T) {
	if r.err == nil {
		_, r.err = asn1.Unmarshal(der, &value)
	}
	return value
}

// pkcs12Certificates returns each certificate unparsed. It does not check the store's MAC: the library must have done that.
func pkcs12Certificates(data []byte, password string) (certificates [][]byte, _ error) {
	r := &derReader{}
	file := readDER[struct {
		Version int
		Content typedValue
	}](r, data)
	for _, part := range readDER[[]typedValue](r, readDER[[]byte](r, file.Content.Value.Bytes)) {
		var bags []byte
		if part.Type.String() == oidData {
			bags = readDER[[]byte](r, part.Value.Bytes)
		} else if r.err == nil {
			bags, r.err = decryptPBES2(part.Value.Bytes, password)
		}
		for _, bag := range readDER[[]typedValue](r, bags) {
			if bag.Type.String() == oidCertBag {
				certificates = append(certificates, readDER[[]byte](r, readDER[typedValue](r, bag.Value.Bytes).Value.Bytes))
			}
		}
	}
	return certificates, r.err
}

// decryptPBES2 leaves the padding on, as a DER value tells its own length.
func decryptPBES2(encryptedData []byte, password string) ([]byte, error) {
	r := &derReader{}
	content := readDER[struct {
		Version int
		Content struct {
			Type      asn1.ObjectIdentifier
			Algorithm pkix.AlgorithmIdentifier
			Bytes     []byte `asn1:"tag:0"`
		}
	}](r, encryptedData).Content
	scheme := readDER[struct{ KDF, Cipher pkix.AlgorithmIdentifier }](r, content.Algorithm.Parameters.FullBytes)
	kdf := readDER[struct {
		Salt       []byte
		Iterations int
		KeyLength  int `asn1:"optional"`
		PRF        pkix.AlgorithmIdentifier
	}](r, scheme.KDF.Parameters.FullBytes)
	iv := readDER[[]byte](r, scheme.Cipher.Parameters.FullBytes)
	const maxIterations, keyBytes = 5_000_000, 32 // the first is Java's limit
	if r.err != nil || content.Algorithm.Algorithm.String() != oidPBES2 || kdf.PRF.Algorithm.String() != oidHMACSHA256 ||
		scheme.Cipher.Algorithm.String() != oidAES256CBC || kdf.Iterations > maxIterations ||
		len(iv) != aes.BlockSize || len(content.Bytes)%aes.BlockSize != 0 {
		return nil, errOldPKCS12
	}
	key, err := pbkdf2.Key(sha256.New, password, kdf.Salt, kdf.Iterations, keyBytes)
	if err != nil {
		return nil, err
	}
	block, _ := aes.NewCipher(key) // it fails only on a key of another length
	plain := make([]byte, len(content.Bytes))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, content.Bytes)
	return plain, nil
}
