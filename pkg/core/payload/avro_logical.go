package payload

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/twmb/avro"
)

// This file gives logical types the form in which people write them. Avro's own JSON has them as bare numbers and bytes.

func appendAvroInteger(out []byte, n int64, logical string) []byte {
	const (
		localLayout, clockLayout = "2006-01-02T15:04:05.999999999", "15:04:05.999999"
		daySeconds               = 24 * 60 * 60
	)
	switch logical {
	case "date":
		return appendTime(out, time.Unix(n*daySeconds, 0), time.DateOnly)
	case "timestamp-millis":
		return appendTime(out, time.UnixMilli(n), time.RFC3339Nano)
	case "timestamp-micros":
		return appendTime(out, time.UnixMicro(n), time.RFC3339Nano)
	case "timestamp-nanos":
		return appendTime(out, time.Unix(0, n), time.RFC3339Nano)
	case "local-timestamp-millis":
		return appendTime(out, time.UnixMilli(n), localLayout)
	case "local-timestamp-micros":
		return appendTime(out, time.UnixMicro(n), localLayout)
	case "local-timestamp-nanos":
		return appendTime(out, time.Unix(0, n), localLayout)
	// A time outside the day, as MySQL has them, stays a number: a clock would show 25:00 as 01:00.
	case "time-millis":
		if n >= 0 && n < daySeconds*1e3 {
			return appendTime(out, time.UnixMilli(n), clockLayout)
		}
	case "time-micros":
		if n >= 0 && n < daySeconds*1e6 {
			return appendTime(out, time.UnixMicro(n), clockLayout)
		}
	}
	return strconv.AppendInt(out, n, 10)
}

func appendTime(out []byte, t time.Time, layout string) []byte {
	return append(t.UTC().AppendFormat(append(out, '"'), layout), '"')
}

// bytes writes the value of a bytes or a fixed.
func (r *avroReader) bytes(t *avroType, p []byte) {
	if r.err != nil {
		return
	}
	switch t.logical {
	case "decimal":
		r.decimal(p, int64(t.scale))
	case "big-decimal":
		inner := avroReader{in: p}
		if unscaled, scale := inner.take(inner.long()), inner.long(); inner.err != nil || len(inner.in) > 0 {
			r.fail(errBigDecimal)
		} else {
			r.decimal(unscaled, scale)
		}
	case "uuid":
		r.out = append(appendUUID(append(r.out, '"'), p), '"')
	case "duration":
		d := avro.DurationFromBytes(p)
		r.out = fmt.Appendf(r.out, `{"Months":%d,"Days":%d,"Milliseconds":%d}`, d.Months, d.Days, d.Milliseconds)
	default:
		r.out = appendBase64(r.out, p)
	}
}

// Printing a decimal takes more than linear time, and its scale is a count of digits.
const maxDecimalBytes, maxDecimalScale = 32 << 10, 1 << 16

var (
	errBigDecimal  = errors.New("a big-decimal is not a number and its scale")
	errDecimalSize = fmt.Errorf("a decimal is over the limit of %d bytes, or a scale of %d", maxDecimalBytes, maxDecimalScale)
)

// decimal takes a big-endian two's complement, and writes every digit but the zeros that end a fraction.
func (r *avroReader) decimal(unscaled []byte, scale int64) {
	if len(unscaled) > maxDecimalBytes || scale > maxDecimalScale || scale < -maxDecimalScale {
		r.fail(errDecimalSize)
		return
	}
	var room [40]byte
	digits, negative := bytes.CutPrefix(appendSigned(room[:0], unscaled), []byte("-"))
	if negative {
		r.out = append(r.out, '-')
	}
	if digits[0] == '0' {
		scale = 0
	}
	for ; scale > 0 && digits[len(digits)-1] == '0'; scale-- {
		digits = digits[:len(digits)-1]
	}
	switch whole := len(digits) - int(scale); {
	case scale <= 0:
		r.out = appendZeros(append(r.out, digits...), int(-scale))
	case whole > 0:
		r.out = append(append(append(r.out, digits[:whole]...), '.'), digits[whole:]...)
	default:
		r.out = append(appendZeros(append(r.out, "0."...), -whole), digits...)
	}
}

func appendZeros(out []byte, count int) []byte {
	for range count {
		out = append(out, '0')
	}
	return out
}

// appendSigned appends the digits of a big-endian two's complement.
func appendSigned(out, p []byte) []byte {
	if len(p) <= 8 {
		return strconv.AppendInt(out, signedOf(p), 10)
	}
	n := new(big.Int).SetBytes(p)
	if int8(p[0]) < 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(p))))
	}
	return n.Append(out, 10)
}

func appendUUID(out, id []byte) []byte {
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		out = append(hex.AppendEncode(out, group), '-')
	}
	return hex.AppendEncode(out, id[10:])
}
