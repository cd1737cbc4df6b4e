// Package balance moves replicas between brokers and between log dirs, and
// elects leaders. Package placement decides where to, and Kafka moves the bytes.
//
// A run keeps a journal in the cluster, so that any machine can resume or cancel
// it. Each note is written before the change that it describes, and removed after
// that change is finished or undone. So whatever a killed run leaves is in the
// journal, and whatever is not in the journal is someone else's.
package balance
